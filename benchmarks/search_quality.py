"""How many model calls Skerry needs to reach the score that OpenEvolve has after 500.

Both run on their defaults against one simulated model, which is not a language model. The comparison uses a
real portal. The ablations drive the same algorithm in process, on seeds of their own.
"""

import functools
import math
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import mean, median, stdev
from typing import Any

import click
from rich.console import Console
from rich.table import Table

from benchmarks.quality import in_process, on_openevolve, on_portal
from benchmarks.quality.trial import CALLS, TASKS, Curve, calls_to_reach
from benchmarks.served_portal import served_portal

SEEDS = range(1, 6)
ABLATION_SEEDS = range(11, 21)  # tune on neither: seeds from 100 are for that
ABLATIONS: dict[str, dict[str, Any]] = {
    "Defaults": {},
    "No repairs or retries": {"repairs": 0},
    "Diffs only, so no bandit": {"edits": ["diff"]},
    "No other programs shown": {"edits": ["diff", "rewrite"], "examples": 0},
    "Archive by score alone": {"features": []},
    "One island": {"islands": 1},
    "No migration": {"migration_interval": CALLS},
    "No restarts": {"restart_after": 0},
}


def target_of(task: Path) -> float:
    return median(on_openevolve.search(task, seed)[-1] for seed in SEEDS)


def comparison() -> Table:
    table = Table("Task", "Target", "Engine", "Median calls", "Calls by seed", f"Median score at {CALLS}")
    with served_portal() as portal:
        engines = {"OpenEvolve": on_openevolve.search, "Skerry": functools.partial(on_portal.search, portal)}
        for task in TASKS:
            click.echo(f"Running {task.name}...", err=True)
            target = target_of(task)
            for name, search in engines.items():
                curves = [search(task, seed) for seed in SEEDS]
                calls = [calls_to_reach(target, curve) for curve in curves]
                cells = (_calls(median(calls)), ", ".join(map(_calls, calls)))
                table.add_row(
                    task.name, f"{target:.4g}", name, *cells, f"{median(c[-1] for c in curves):.4g}"
                )
    return table


def ablations() -> Table:
    caption = f"Median calls to the target; mean score at {CALLS} ± its standard error"
    table = Table("", *(task.name for task in TASKS), caption=caption)
    with ProcessPoolExecutor() as pool:
        for name, changes in ABLATIONS.items():
            click.echo(f"{name}...", err=True)
            cells = []
            for task in TASKS:
                curves = pool.map(functools.partial(in_process.search, task, **changes), ABLATION_SEEDS)
                cells.append(_summary(target_of(task), list(curves)))
            table.add_row(name, *cells)
    return table


def _summary(target: float, curves: list[Curve]) -> str:
    finals = [curve[-1] for curve in curves]
    calls = median(calls_to_reach(target, curve) for curve in curves)
    error = stdev(finals) / math.sqrt(len(finals))
    return f"{_calls(calls)}; {mean(finals):.3g} ± {error:.2g}"


def _calls(count: float) -> str:
    return f">{CALLS}" if math.isinf(count) else str(math.ceil(count))


TABLES = {"comparison": comparison, "ablations": ablations}


@click.command(help=__doc__)
@click.option("--only", type=click.Choice(list(TABLES)), help="Print one of the two tables.")
def main(only: str | None) -> None:
    for name in [only] if only else TABLES:
        Console().print(TABLES[name]())


if __name__ == "__main__":
    main()
