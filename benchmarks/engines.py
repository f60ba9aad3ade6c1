"""Run one search on each engine, and measure them all in the same way."""

import os
import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

import yaml

from benchmarks import model
from benchmarks.peers import peer_environment
from benchmarks.processes import CpuRecorder, running, wait_without_reaping
from benchmarks.served_portal import served_portal

OPENEVOLVE_VERSION = "0.4.0"
OPENEVOLVE_CANDIDATE = re.compile(r"^(\S+ \S+) - .*Iteration \d+: Program", re.MULTILINE)
OPENEVOLVE_VALID = re.compile(r"Evaluated program .*validity=1")


@dataclass(frozen=True)
class Measurement:
    candidates: int
    rate: float
    late_rate: float
    cpu_ms: float
    startup_cpu_seconds: float
    valid_percent: float
    repeat_percent: float

    @classmethod
    def of(cls, moments: Sequence[float], cpu: CpuRecorder, *, valid: int, repeats: int) -> Self:
        """`moments` holds the Unix time of each candidate. Whatever precedes the first is start-up."""
        moments = sorted(moments)
        count = len(moments)
        return cls(
            candidates=count,
            rate=_rate(moments),
            late_rate=_rate(moments[count // 2 :]),
            cpu_ms=1000 * (cpu.at(moments[-1]) - cpu.at(moments[0])) / (count - 1),
            startup_cpu_seconds=cpu.at(moments[0]),
            valid_percent=100 * valid / count,
            repeat_percent=100 * repeats / count,
        )


def _rate(moments: Sequence[float]) -> float:
    return (len(moments) - 1) / (moments[-1] - moments[0])


def run_openevolve(task: Path, model_url: str, candidates: int) -> Measurement:
    program = peer_environment("openevolve", OPENEVOLVE_VERSION) / "openevolve-run"
    config = {
        "max_iterations": candidates,
        "checkpoint_interval": 100,
        "llm": {"api_base": model_url, "api_key": model.KEY, "models": [{"name": model.NAME}]},
        "evaluator": {"parallel_evaluations": os.cpu_count(), "cascade_evaluation": False},
    }
    files = [task / "init.py", task / "evaluator.py"]
    command: list[str | Path] = [program, *files, "--config", "config.yaml", "--output", "out"]
    environment = os.environ | model.model_variables(model_url)
    with tempfile.TemporaryDirectory(prefix="openevolve-benchmark-") as scratch:
        Path(scratch, "config.yaml").write_text(yaml.safe_dump(config))
        console = Path(scratch, "console.log")
        with (
            console.open("w") as output,
            running(command, cwd=scratch, env=environment, stdout=output, stderr=output) as process,
            CpuRecorder(process.pid) as cpu,
        ):
            wait_without_reaping(process.pid)
        log = console.read_text()
    moments = [datetime.fromisoformat(stamp).timestamp() for stamp in OPENEVOLVE_CANDIDATE.findall(log)]
    # It exits with status 0 even when it gives up early.
    if process.returncode or len(moments) < 0.95 * candidates:
        raise RuntimeError(f"OpenEvolve made {len(moments)} of {candidates} candidates:\n{log[-3000:]}")
    valid = len(OPENEVOLVE_VALID.findall(log)) - 1  # less the seed
    return Measurement.of(moments, cpu, valid=valid, repeats=0)  # it evaluates every text it is given


def run_skerry(task: Path, model_url: str, candidates: int) -> Measurement:
    options = ["--model", model.NAME, "--base-url", model_url, "--max-candidates", str(candidates)]
    with served_portal() as portal:
        with CpuRecorder(portal.pid) as cpu:
            run = portal.command("run", task, *options, "--no-wait", **model.model_variables(model_url))
            portal.wait_until_completed(run["id"])
        rows = list(portal.rows(f"/api/v1/runs/{run['id']}/candidates/?ordering=number&limit=1000"))
    proposed = rows[1:]  # less the seed
    if len(proposed) != candidates:
        raise RuntimeError(f"Skerry made {len(proposed)} of {candidates} candidates.")
    return Measurement.of(
        [datetime.fromisoformat(row["created_at"]).timestamp() for row in proposed],
        cpu,
        valid=sum(bool(row["valid"]) for row in proposed),
        repeats=sum(row["repeat_of"] is not None for row in proposed),
    )
