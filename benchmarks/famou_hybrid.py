"""How long a hybrid evaluator holds a task, when each task waits on the last result.

The loopback Famou times each task from its assignment to its result, and the evaluator's own time, as each
worker reports it, is taken off. The first task, which starts the sandbox, is left out. Then the cloud runs
dry, to see how often an idle evaluator polls.
"""

import contextlib
import itertools
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import click
from rich.console import Console
from rich.table import Table

from benchmarks.processes import running
from benchmarks.served_portal import SKERRY, served_portal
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

Worker = Callable[[Famou, Path], contextlib.AbstractContextManager[None]]


@contextlib.contextmanager
def skerry(place: str, cloud: Famou, folder: Path) -> Iterator[None]:
    with served_portal() as portal, contextlib.ExitStack() as stack:
        options = ("--backend", "famou", "--evaluator-on", place, "--yes", "--no-wait")
        run = portal.command("run", folder, *options, **cloud.variables)
        if place == "here":
            command: list[str | Path] = [SKERRY, "evaluator", str(run["id"]), "--folder", folder]
            stack.enter_context(running(command, env=portal.environment, **QUIET))
        yield


@contextlib.contextmanager
def stock(options: list[str], cloud: Famou, folder: Path) -> Iterator[None]:
    experiment = cloud.start_elsewhere("stock", FILES["config.yaml"])
    start = ["evaluator", "start", "--experiment-id", experiment.id, "--evaluator-path", "evaluator.py"]
    environment = os.environ | cloud.variables
    with running([FAMOU_CTL, *start, "--max-concurrent=1", *options], cwd=folder, env=environment, **QUIET):
        yield


def measure(worker: Worker, tasks: int, idle_seconds: float) -> tuple[list[float], list[float]]:
    """Milliseconds that each task was held, and seconds between idle polls."""
    with tempfile.TemporaryDirectory() as scratch, Famou(autopilot=True) as cloud:
        for name, text in FILES.items():
            Path(scratch, name).write_text(text)
        with worker(cloud, Path(scratch)):
            while not cloud.experiments or cloud.only.iteration <= tasks:
                time.sleep(0.05)
            cloud.autopilot = False
            dry_from = time.time() + 2
            time.sleep(2 + idle_seconds)
            polls = [call.at for call in cloud.made("AssignEvaluation") if call.at > dry_from]
        done = list(cloud.only.tasks.values())[1 : tasks + 1]
    held = [1000 * (task.delivered_at - task.assigned_at - task.eval_time) for task in done]
    return held, [later - earlier for earlier, later in itertools.pairwise(polls)]


@click.command(help=__doc__)
@click.option("--tasks", type=click.IntRange(2, 900), default=200, show_default=True)
@click.option("--stock-tasks", type=click.IntRange(0), default=3, show_default=True, help="Each takes 10 s.")
def main(tasks: int, stock_tasks: int) -> None:
    workers: dict[str, tuple[Worker, int, float]] = {
        "Skerry, on the portal": (partial(skerry, "portal"), tasks, 11),
        "Skerry, on my machine": (partial(skerry, "here"), tasks, 11),
        "famou-ctl": (partial(stock, []), stock_tasks, 21),
        "famou-ctl --poll-interval=1": (partial(stock, ["--poll-interval=1"]), stock_tasks, 14),
    }
    table = Table("Evaluator", "Tasks", "Median ms", "Slowest ms", "Shortest idle gap, s")
    for name, (worker, count, idle_seconds) in workers.items():
        if count:
            click.echo(f"Running {name}...", err=True)
            held, gaps = measure(worker, count, idle_seconds)
            figures = (f"{statistics.median(held):,.0f}", f"{max(held):,.0f}", f"{min(gaps):.1f}")
            table.add_row(name, str(count), *figures)
    Console().print(table)


if __name__ == "__main__":
    main()
