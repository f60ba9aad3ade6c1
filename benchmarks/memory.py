"""Each process's memory at each tenth of one long search, with a model that answers at once. Linux only.

It counts what a process has allocated, in MB, and not the files that it maps. Exits with 1 if the total over
the last tenth exceeds that over the third by more than the allowance.
"""

import collections
import contextlib
import statistics
import sys
import time
from pathlib import Path

import click
import psutil
from rich.console import Console
from rich.table import Table

from benchmarks import model
from benchmarks.served_portal import served_portal

TASK = Path(__file__).resolve().parent / "tasks" / "sine_fit"
SETTLED = 2  # tenths for caches to fill


def allocated(supervisor: psutil.Process) -> dict[str, float]:
    """By program, with its pool and sandboxes. Shared pages are split between those that share them."""
    found: dict[str, float] = collections.defaultdict(float)
    for program in supervisor.children():
        for process in (program, *program.children(recursive=True)):
            with contextlib.suppress(OSError, IndexError, psutil.NoSuchProcess):  # an evaluation has ended
                text = Path(f"/proc/{process.pid}/smaps_rollup").read_text()
                found[program.name()] += int(text.split("Pss_Anon:")[1].split()[0]) / 1024
    return {**found, "total": sum(found.values())}


@click.command(help=__doc__)
@click.option("--candidates", type=click.IntRange(min=2000), default=100_000, show_default=True)
@click.option("--allowance", default=5.0, show_default=True, help="In percent.")
def main(candidates: int, allowance: float) -> None:
    samples: dict[int, list[dict[str, float]]] = collections.defaultdict(list)
    with model.loopback_model() as url, served_portal() as portal:
        options = ["--model", model.NAME, "--max-candidates", str(candidates), "--yes", "--no-wait"]
        run = portal.command("run", TASK, *options, **model.model_variables(url))
        while (run := portal.get(f"/api/v1/runs/{run['id']}/"))["state"] in ("queued", "running"):
            samples[min(9, 10 * run["candidates"] // candidates)].append(
                allocated(psutil.Process(portal.pid))
            )
            time.sleep(0.5)
    if run["state"] != "completed":
        raise click.ClickException(f"The run is {run['state']}: {run['error']}")
    names = list(samples[9][-1])
    medians = {
        tenth: {name: statistics.median(each.get(name, 0) for each in taken) for name in names}
        for tenth, taken in samples.items()
    }
    table = Table("Up to", *(name.removesuffix(" worker") for name in names))
    for tenth, row in medians.items():
        table.add_row(f"{(tenth + 1) * candidates // 10:,}", *(f"{size:.1f}" for size in row.values()))
    Console(width=120).print(table)
    growth = 100 * (medians[9]["total"] / medians[SETTLED]["total"] - 1)
    click.echo(f"From the third tenth to the last, the total changed by {growth:+.1f}%.")
    sys.exit(growth > allowance)


if __name__ == "__main__":
    main()
