"""A portal with nothing to do: how soon it is ready, what it costs, and how quickly it stirs.

It is started a second time, with one finished search in it. Ready is from the command to its first answer.
CPU and memory (summed PSS) are those of the whole stack. `skerry status` is timed whole, in turns with
`famou-ctl` asking the loopback Famou. Last, a search is launched, and its worker is killed.
"""

import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import psutil

from benchmarks.figures import Figure
from benchmarks.processes import tree_memory
from benchmarks.served_portal import SKERRY, ServedPortal, serving
from benchmarks.stacks import installation
from benchmarks.task_folders import SINE_FIT
from benchmarks.watching import cpu_seconds, seconds_until
from tests.fakes.famou import Famou

SETTLING_SECONDS, IDLE_SECONDS = 5, 20
COMMANDS = 5
PATIENCE_SECONDS = 60


def measure(stack: str, scale: float) -> Iterator[Figure]:
    with installation(stack) as installed:
        with serving(installed) as portal:
            run = portal.command("run", SINE_FIT, "--model", "tuner", "--max-candidates", "5")
        with serving(installed) as portal:
            yield Figure("skerry serve is ready, after the first time", portal.ready_seconds, "s", target=4)
            yield from _idle(portal, max(5, IDLE_SECONDS * scale))
            yield _status(portal, run["id"])
            yield from _stirring(portal)


def _idle(portal: ServedPortal, seconds: float) -> Iterator[Figure]:
    time.sleep(SETTLING_SECONDS)
    before = cpu_seconds(portal)
    time.sleep(seconds)
    yield Figure("Idle, of a core", 100 * (cpu_seconds(portal) - before) / seconds, "%", target=2)
    yield Figure("Idle, memory", tree_memory(*map(psutil.Process, portal.pids))[0], "MB")


def _status(portal: ServedPortal, run_id: int) -> Figure:
    with Famou() as cloud, tempfile.TemporaryDirectory() as home:
        experiment = cloud.start_elsewhere("peer", "evolve_config: {max_iterations: 10}")
        peer = [SKERRY.with_name("famou-ctl"), "experiment", "status", experiment.id]
        ours, theirs = [], []
        for _ in range(COMMANDS):
            ours.append(_timed([SKERRY, "status", str(run_id)], portal.environment, "completed"))
            theirs.append(_timed(peer, portal.environment | cloud.variables | {"HOME": home}, "RUNNING"))
    mine, peers = statistics.median(ours), statistics.median(theirs)
    return Figure(
        "skerry status", mine, "ms", peer="famou-ctl", peer_value=peers, target_ratio=3, is_charted=True
    )


def _timed(command: list[Any], environment: dict[str, str], state: str) -> float:
    began = time.monotonic()
    done = subprocess.run([*command, "--json"], env=environment, capture_output=True, text=True)
    if state not in done.stdout:
        raise RuntimeError(f"{command} does not say {state}:\n{done.stdout}{done.stderr}")
    return 1000 * (time.monotonic() - began)


def _stirring(portal: ServedPortal) -> Iterator[Figure]:
    [experiment] = portal.rows("/api/v1/experiments/")
    options = {"model": "tuner", "max_candidates": 100_000, "confirm": True}
    launched = portal.api.post(f"/api/v1/experiments/{experiment['id']}/launch/", json=options)
    url = f"/api/v1/runs/{launched.raise_for_status().json()['id']}/"
    taken_up = seconds_until(lambda: portal.get(url)["state"] == "running", 0.02)
    yield Figure("From a launch until a worker has it", 1000 * taken_up, "ms")

    [worker] = (child for child in psutil.Process(portal.pid).children() if child.name() == "search worker")
    worker.kill()
    worker.wait(PATIENCE_SECONDS)
    count = portal.get(url)["candidates"]
    recovered = seconds_until(lambda: portal.get(url)["candidates"] > count, 0.02)
    yield Figure("From the death of a search's worker to its next candidate", recovered, "s", target=30)
