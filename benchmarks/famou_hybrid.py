"""How long a hybrid evaluator holds a task, when each task waits on the last result.

The loopback Famou times each task from its assignment to its result, and the evaluator's own time, as each
worker reports it, is taken off. The first task, which starts the sandbox, is left out. Then the cloud runs
dry, to see how often an idle evaluator polls.
"""

import contextlib
import functools
import itertools
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure
from benchmarks.processes import running
from benchmarks.served_portal import SKERRY, ServedPortal, served_portal
from tests.fakes.famou import Famou

FAMOU_CTL = SKERRY.with_name("famou-ctl")
FILES = {
    "config.yaml": "evolve_config: {max_iterations: 1000}\ncloud_type: hybrid\n"
    "initial_program: init.py\nevaluator: evaluator.py\nsystem_message: prompt.md\n",
    "init.py": "x = 1\n",
    "prompt.md": "Make x larger.\n",
    "evaluator.py": "def evaluate(path):\n    return {'combined_score': 1.0, 'validity': 1}\n",
}
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
PLACES = {"portal": "on the portal", "here": "on my machine"}
STOCK_OPTIONS = {"famou-ctl": [], "famou-ctl --poll-interval=1": ["--poll-interval=1"]}
TASKS, STOCK_TASKS = 200, 2  # each of the stock worker's takes 10 s
DRYING_SECONDS, IDLE_SECONDS = 2, 11
PATIENCE_SECONDS = 180


def measure(stack: str, scale: float) -> Iterator[Figure]:
    stock, tasks = _stock_milliseconds(), max(2, min(900, round(TASKS * scale)))
    with served_portal(stack) as portal, contextlib.ExitStack() as undo:
        dry = {}
        for place, where in PLACES.items():
            cloud = undo.enter_context(_evaluated_by_skerry(portal, place))
            held = _milliseconds_held(cloud, tasks)
            dry[where] = cloud, time.time() + DRYING_SECONDS
            for peer, theirs in stock.items():
                label = f"A task {where}, beyond its evaluator"
                yield Figure(label, held, "ms", target=100, peer=peer, peer_value=theirs)
        time.sleep(DRYING_SECONDS + IDLE_SECONDS)
    for where, (cloud, since) in dry.items():
        polls = [call.at for call in cloud.made("AssignEvaluation") if call.at > since]
        gap = min(later - earlier for earlier, later in itertools.pairwise(polls))
        yield Figure(f"Shortest time between idle polls {where}", gap, "s", better="more", target=5)


@contextlib.contextmanager
def _cloud_and_folder() -> Iterator[tuple[Famou, Path]]:
    with tempfile.TemporaryDirectory() as folder, Famou(autopilot=True) as cloud:
        for name, text in FILES.items():
            Path(folder, name).write_text(text)
        yield cloud, Path(folder)


@contextlib.contextmanager
def _evaluated_by_skerry(portal: ServedPortal, place: str) -> Iterator[Famou]:
    with _cloud_and_folder() as (cloud, folder), contextlib.ExitStack() as undo:
        options = ("--backend", "famou", "--evaluator-on", place, "--yes", "--no-wait")
        run = portal.command("run", folder, *options, **cloud.variables)
        if place == "here":
            command: list[str | Path] = [SKERRY, "evaluator", str(run["id"]), "--folder", folder]
            undo.enter_context(running(command, env=portal.environment, **QUIET))
        yield cloud


@functools.cache
def _stock_milliseconds() -> dict[str, float]:
    """The stock workers mostly sleep, so they run side by side."""
    clouds = {}
    with contextlib.ExitStack() as undo:
        for name, options in STOCK_OPTIONS.items():
            cloud, folder = undo.enter_context(_cloud_and_folder())
            experiment = cloud.start_elsewhere("stock", FILES["config.yaml"])
            command = [FAMOU_CTL, "evaluator", "start", "--experiment-id", experiment.id, *options]
            command += ["--evaluator-path", "evaluator.py", "--max-concurrent=1"]
            environment = os.environ | cloud.variables | {"HOME": str(folder)}
            undo.enter_context(running(command, cwd=folder, env=environment, **QUIET))
            clouds[name] = cloud
        return {name: _milliseconds_held(cloud, STOCK_TASKS) for name, cloud in clouds.items()}


def _milliseconds_held(cloud: Famou, tasks: int) -> float:
    """The median, once that many are done. The cloud then offers no more."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not cloud.experiments or cloud.only.iteration <= tasks:
        if time.monotonic() > deadline:
            raise RuntimeError(f"The evaluator did not finish {tasks} tasks.")
        time.sleep(0.05)
    cloud.autopilot = False
    done = list(cloud.only.tasks.values())[1 : tasks + 1]
    return statistics.median(1000 * (task.delivered_at - task.assigned_at - task.eval_time) for task in done)
