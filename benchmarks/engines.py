"""Run one search on each engine, and measure them all in the same way."""

import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

import yaml

from benchmarks import model
from benchmarks.peers import peer_environment
from benchmarks.processes import UsageRecorder, running, wait_without_reaping
from benchmarks.served_portal import ServedPortal

OPENEVOLVE_VERSION = "0.4.0"
OPENEVOLVE_CANDIDATE = re.compile(r"^(\S+ \S+) - .*Iteration \d+: Program", re.MULTILINE)
OPENEVOLVE_VALID = re.compile(r"Evaluated program .*validity=1")


@dataclass(frozen=True)
class Measurement:
    """`moments` holds the Unix time of each candidate, in order. Whatever precedes the first is start-up."""

    moments: Sequence[float]
    usage: UsageRecorder

    def rate(self, first: int = 0, last: int | None = None) -> float:
        moments = self.moments[first:last]
        return (len(moments) - 1) / (moments[-1] - moments[0])

    @property
    def startup_cpu_seconds(self) -> float:
        return self.usage.at(self.moments[0])

    @property
    def cpu_ms(self) -> float:
        spent = self.usage.at(self.moments[-1]) - self.usage.at(self.moments[0])
        return 1000 * spent / (len(self.moments) - 1)


def run_openevolve(task: Path, candidates: int, *, latency: float = 0, in_flight: int = 0) -> Measurement:
    program = peer_environment("openevolve", OPENEVOLVE_VERSION, "scipy") / "openevolve-run"
    files = [task / "init.py", task / "evaluator.py"]
    command: list[str | Path] = [program, *files, "--config", "config.yaml", "--output", "out"]
    with model.loopback_model(latency) as url, tempfile.TemporaryDirectory(prefix="openevolve-") as scratch:
        config = {
            "max_iterations": candidates,
            "checkpoint_interval": 100,
            "max_code_length": 100_000,  # it drops longer programs
            "llm": {"api_base": url, "api_key": model.KEY, "models": [{"name": model.NAME}]},
            "evaluator": {"parallel_evaluations": in_flight or os.cpu_count(), "cascade_evaluation": False},
        }
        Path(scratch, "config.yaml").write_text(yaml.safe_dump(config))
        console, environment = Path(scratch, "console.log"), os.environ | model.model_variables(url)
        with (
            console.open("w") as output,
            running(command, cwd=scratch, env=environment, stdout=output, stderr=output) as process,
            UsageRecorder(process.pid) as usage,
        ):
            wait_without_reaping(process.pid)
        log = console.read_text()
    moments = [datetime.fromisoformat(stamp).timestamp() for stamp in OPENEVOLVE_CANDIDATE.findall(log)]
    # It exits with status 0 even when it gives up early.
    if process.returncode or min(len(moments), len(OPENEVOLVE_VALID.findall(log))) < 0.95 * candidates:
        raise RuntimeError(f"OpenEvolve made {len(moments)} of {candidates} candidates:\n{log[-3000:]}")
    return Measurement(sorted(moments), usage)


def run_skerry(
    portal: ServedPortal, task: Path, candidates: int, *, latency: float = 0, in_flight: int = 0
) -> Measurement:
    options = ["--model", model.NAME, "--max-candidates", str(candidates), "--yes", "--no-wait"]
    options += ["--concurrency", str(in_flight)] if in_flight else []
    with model.loopback_model(latency) as url, UsageRecorder(*portal.pids) as usage:
        run = portal.command("run", task, *options, **model.model_variables(url))
        portal.wait_until_completed(run["id"])
    rows = portal.rows(f"/api/v1/runs/{run['id']}/candidates/?ordering=number&limit=1000")
    # A repeat or an unusable reply is not evaluated, and would flatter the rate.
    scored = [
        row["created_at"] for row in rows if row["number"] and row["valid"] and row["repeat_of"] is None
    ]
    if len(scored) < 0.95 * candidates:
        raise RuntimeError(f"Skerry scored {len(scored)} of {candidates} candidates.")
    return Measurement(sorted(datetime.fromisoformat(moment).timestamp() for moment in scored), usage)
