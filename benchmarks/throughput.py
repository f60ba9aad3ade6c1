"""How many candidates a second each engine gets through when the model answers at once.

Both improve the same program, scored by the same evaluator, one after the other. Rates and CPU time run
from the first candidate to the last. CPU is user and system time of the engine's whole process tree, without
the model. Use an otherwise idle Linux machine.
"""

from pathlib import Path

import click
from rich.console import Console
from rich.table import Table

from benchmarks.engines import OPENEVOLVE_VERSION, Measurement, run_openevolve, run_skerry
from benchmarks.model import loopback_model

TASK = Path(__file__).resolve().parent / "tasks" / "sine_fit"
ENGINES = {"openevolve": run_openevolve, "skerry": run_skerry}
TITLES = {"openevolve": f"OpenEvolve {OPENEVOLVE_VERSION}", "skerry": "Skerry"}
ROWS = {
    "candidates": "Candidates",
    "rate": "Candidates/s, steady",
    "late_rate": "Candidates/s, late half",
    "cpu_ms": "CPU ms a candidate, steady",
    "startup_cpu_seconds": "CPU s to start",
    "valid_percent": "Valid, %",
    "repeat_percent": "Repeats not evaluated, %",
}
COMPARED = ("rate", "late_rate", "cpu_ms", "startup_cpu_seconds")


def report(results: dict[str, Measurement]) -> Table:
    table = Table("", *(TITLES[name] for name in results))
    both = len(results) == len(ENGINES)
    if both:
        table.add_column("Skerry / OpenEvolve")
    for field, label in ROWS.items():
        values = {name: getattr(result, field) for name, result in results.items()}
        cells = [f"{round(value, 1):,}" for value in values.values()]
        if both and field in COMPARED:
            cells.append(f"{values['skerry'] / values['openevolve']:.2f}x")
        table.add_row(label, *cells)
    return table


@click.command(help=__doc__)
@click.option("--candidates", type=click.IntRange(min=100), default=2000, show_default=True)
@click.option("--only", type=click.Choice(list(ENGINES)), help="Run one engine, for profiling.")
def main(candidates: int, only: str | None) -> None:
    results = {}
    for name in [only] if only else ENGINES:
        click.echo(f"Running {TITLES[name]}...", err=True)
        with loopback_model() as url:
            results[name] = ENGINES[name](TASK, url, candidates)
    Console().print(report(results))


if __name__ == "__main__":
    main()
