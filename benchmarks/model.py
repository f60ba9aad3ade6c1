"""The loopback model, in a process of its own so that no engine is charged for it."""

import contextlib
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.processes import running

NAME = "stub"
KEY = "benchmark-key"


@contextlib.contextmanager
def loopback_model(latency: float = 0) -> Iterator[str]:
    """Yield the model's base URL. `latency` is the median, in seconds."""
    command = [sys.executable, "-m", "tests.fakes.model_server", "--port", "0", "--latency", str(latency)]
    with running(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE) as server:
        assert server.stdout
        url = server.stdout.readline().strip()
        if not url:
            raise RuntimeError("The loopback model did not start.")
        yield url


def model_variables(url: str) -> dict[str, str]:
    """Variables that keep an OpenAI client on the loopback model, and the user's own key out of it."""
    return {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": url, "OPENAI_API_BASE": url}
