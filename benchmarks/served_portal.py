"""A throw-away Skerry, driven as a user would: by its command and its REST API."""

import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx

from benchmarks.processes import running
from benchmarks.stacks import Installation, installation
from tests.servers import free_port

SKERRY = Path(sys.executable).with_name("skerry")
START_SECONDS = 120


class ServedPortal:
    def __init__(self, pid: int, installed: Installation, api: httpx.Client, ready_seconds: float) -> None:
        self.pid = pid
        self.pids = [pid, *installed.server_pids]
        self.environment = installed.environment
        self.api = api
        self.ready_seconds = ready_seconds

    def command(self, *arguments: str | Path, **variables: str) -> Any:
        """Run `skerry ... --json` and return its data."""
        command = [SKERRY, *arguments, "--json"]
        done = subprocess.run(command, env=self.environment | variables, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"skerry {arguments[0]} failed:\n{done.stdout}{done.stderr}")
        return json.loads(done.stdout)["data"]

    def get(self, url: str) -> Any:
        return self.api.get(url).raise_for_status().json()

    def rows(self, url: str) -> Iterator[dict[str, Any]]:
        """Every row of a paged list."""
        while url:
            page = self.get(url)
            yield from page["results"]
            url = page["next"]

    def wait_until_completed(self, run_id: int | str) -> None:
        while (run := self.get(f"/api/v1/runs/{run_id}/"))["state"] in ("queued", "running"):
            time.sleep(0.5)
        if run["state"] != "completed":
            raise RuntimeError(f"The run did not complete: {run}")


@contextlib.contextmanager
def served_portal(stack: str = "embedded", **variables: str) -> Iterator[ServedPortal]:
    with installation(stack, **variables) as installed, serving(installed) as portal:
        yield portal


@contextlib.contextmanager
def serving(installed: Installation) -> Iterator[ServedPortal]:
    port, log = free_port(), installed.folder / "serve.log"
    serve: list[str | Path] = [SKERRY, "serve", "--port", str(port)]
    began = time.monotonic()
    with (
        log.open("w") as output,
        running(serve, env=installed.environment, stdout=output, stderr=output) as server,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as api,
    ):
        if not _comes_up(server, api):
            raise RuntimeError(f"skerry serve did not start:\n{log.read_text()}")
        portal = ServedPortal(server.pid, installed, api, time.monotonic() - began)
        api.headers["Authorization"] = f"Bearer {portal.command('token')['token']}"
        yield portal


def _comes_up(server: subprocess.Popen[str], api: httpx.Client) -> bool:
    deadline = time.monotonic() + START_SECONDS
    while server.poll() is None and time.monotonic() < deadline:
        with contextlib.suppress(httpx.TransportError):
            if api.get("/healthz").is_success:
                return True
        time.sleep(0.05)
    return False
