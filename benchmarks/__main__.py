"""Runs each case beside its peer, on both stacks, and prints the ratios. Use an idle Linux machine.

With no CASE it runs them all.
"""

import importlib
import itertools
import sys
from pathlib import Path

import click

from benchmarks import chart
from benchmarks.figures import Figure
from benchmarks.stacks import STACKS

# Each is a module here, whose `measure(stack, scale)` yields figures.
CASES = (
    "throughput",
    "latency",
    "scaling",
    "long_run",
    # pages and data
    "pages",
    "factor_agent",
    "ingest_scan",
    # the portal at rest and in a crowd
    "at_rest",
    "crowd",
    "famou_hybrid",
    "famou_polling",
    # everything else that a user waits for
    "features",
    "imports",
)


def line(figure: Figure) -> str:
    text = f"  {figure.label:<66} {figure.value:>10,.1f} {figure.unit:<6}"
    if figure.ratio is not None:
        text += f" {figure.peer} {figure.peer_value:,.1f}, ratio {figure.ratio:,.2f}"
    return text + click.style(" MISSED", fg="red") * figure.missed


@click.command(help=__doc__)
@click.argument("cases", nargs=-1, type=click.Choice(CASES), metavar="[CASE]...")
@click.option("--stack", "stacks", multiple=True, type=click.Choice(list(STACKS)), default=list(STACKS))
@click.option("--scale", type=click.FloatRange(0, min_open=True), default=1.0, help="Multiplies the sizes.")
@click.option("--chart", "chart_path", type=click.Path(path_type=Path), help="Draw the README's chart there.")
def main(cases: tuple[str, ...], stacks: tuple[str, ...], scale: float, chart_path: Path | None) -> None:
    figures: dict[str, list[Figure]] = {stack: [] for stack in stacks}
    for case, stack in itertools.product(cases or CASES, stacks):
        click.secho(f"{case}, on {STACKS[stack]}", bold=True)
        for figure in importlib.import_module(f"benchmarks.{case}").measure(stack, scale):
            click.echo(line(figure))
            figures[stack].append(figure)
    if chart_path:
        chart.draw(figures, chart_path)
    sys.exit(any(figure.missed for own in figures.values() for figure in own))


main()
