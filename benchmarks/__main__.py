"""Runs each case beside its peer, on both stacks, and prints the ratios. Use an otherwise idle Linux machine.

With no CASE it runs them all, which takes over an hour. The figures of each case at full size are kept in
results/benchmarks/, where the chart is drawn from them. Exits with 1 if a target is missed.
"""

import importlib
import itertools
import sys
from pathlib import Path

import click
from pydantic import TypeAdapter

from benchmarks import chart
from benchmarks.figures import Figure
from benchmarks.stacks import STACKS

# Each is a module here, whose `measure(stack, scale)` yields figures.
CASES = (
    *("throughput", "latency", "scaling", "long_run"),
    *("pages", "factor_agent", "ingest_scan", "imports", "features"),
    *("at_rest", "crowd", "famou_hybrid", "famou_polling"),
)
RESULTS = Path("results/benchmarks")
FIGURES = TypeAdapter(list[Figure])


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def line(figure: Figure) -> str:
    text = f"  {figure.label:<66} {number(figure.value):>7} {figure.unit:<3}"
    if figure.peer_value and figure.ratio:
        text += f" {figure.peer} {number(figure.peer_value)}, ratio {number(figure.ratio)}"
    return text + click.style(" MISSED", fg="red") * figure.missed


def kept(stack: str) -> list[Figure]:
    files = filter(Path.exists, (RESULTS / f"{case}.{stack}.json" for case in CASES))
    return [figure for file in files for figure in FIGURES.validate_json(file.read_bytes())]


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(CASES), metavar="[CASE]...")
@click.option("--stack", "stacks", multiple=True, type=click.Choice(list(STACKS)), default=list(STACKS))
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies the sizes.")
@click.option("--chart", "chart_path", type=click.Path(path_type=Path), default=RESULTS / "speed.png")
def main(cases: tuple[str, ...], stacks: tuple[str, ...], scale: float, chart_path: Path) -> None:
    RESULTS.mkdir(parents=True, exist_ok=True)
    has_missed = False
    for case, stack in itertools.product(cases or CASES, stacks):
        click.secho(f"{case}, on {STACKS[stack]}", bold=True)
        figures = []
        for figure in importlib.import_module(f"benchmarks.{case}").measure(stack, scale):
            click.echo(line(figure))
            figures.append(figure)
            has_missed |= figure.missed
        if scale == 1:
            (RESULTS / f"{case}.{stack}.json").write_bytes(FIGURES.dump_json(figures, indent=1))
    chart.draw({stack: kept(stack) for stack in STACKS}, chart_path)
    sys.exit(has_missed)


main()
