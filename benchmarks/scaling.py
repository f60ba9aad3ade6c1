"""One search whose evaluator waits 1 s, on more and more workers that have one slot each.

Linear is one candidate a second for each worker. The first round of results, which waits for the sandboxes to
start, is left out. The repeat of the best, which takes a slot once, is not.
"""

import contextlib
import subprocess
import time
from collections.abc import Iterator

from benchmarks.engines import run_skerry
from benchmarks.figures import Figure
from benchmarks.processes import running
from benchmarks.served_portal import SKERRY, served_portal
from benchmarks.task_folders import slow_evaluator

ROUNDS = 25


def measure(stack: str, scale: float) -> Iterator[Figure]:
    with (
        slow_evaluator() as task,
        served_portal(stack, SKERRY_EVALUATION_SLOTS="1") as portal,
        contextlib.ExitStack() as joined,
    ):
        command = [str(SKERRY), "worker", "--queues", "evaluate"]
        quietly = {"env": portal.environment, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        for workers in (1, 2, 4, 8):
            for _ in range(workers // 2):
                joined.enter_context(running(command, **quietly))
            while sum("evaluate" in it["queues"] for it in portal.get("/api/v1/fleet/")["workers"]) < workers:
                time.sleep(0.5)
            search = run_skerry(portal, task, max(4, round(ROUNDS * scale)) * workers)
            percent = 100 * search.rate(workers) / workers
            yield Figure(f"Evaluator that waits 1 s, on {workers}, of linear", percent, "%", "more", 90)
