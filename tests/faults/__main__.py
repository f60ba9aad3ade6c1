"""Run every kind of work on a throw-away Skerry while breaking it, and check that nothing is lost.

Linux only. Ctrl-C ends the faults early, and still checks. Exits with 1 if an invariant is breached.
"""

import collections
import dataclasses
import json
import shutil
import signal
import statistics
import sys
import tempfile
from pathlib import Path

import click

from tests.faults import harness
from tests.faults.faults import FAULTS
from tests.faults.stacks import STACKS


@click.command(help=__doc__)
@click.option(
    "--stack", type=click.Choice(list(STACKS)), default="embedded", help="shared: PostgreSQL, Redis."
)
@click.option("--faults", "count", type=click.IntRange(1), default=200, show_default=True)
@click.option("--seed", default=1, show_default=True)
@click.option("--only", type=click.Choice(list(FAULTS)), multiple=True)
@click.option("--without", type=click.Choice(list(FAULTS)), multiple=True)
@click.option("--burst", type=click.IntRange(1), default=1, help="Faults in a row, with no time to recover.")
@click.option("--bound", default=30.0, show_default=True, help="Seconds within which work must move again.")
@click.option("--length", default=30, show_default=True, help="About how many seconds a run lasts.")
@click.option("--report", "report_file", type=click.File("w"), help="Write the findings here as JSON.")
def main(stack, only, without, report_file, **options):
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    folder = Path(tempfile.mkdtemp(prefix="skerry-faults-"))
    click.echo(f"Logs are in {folder}, and stay if something is wrong.")
    names = [name for name in only or FAULTS if name not in without]
    report = harness.run(STACKS[stack](folder), names=names, say=click.echo, **options)
    if report_file:
        json.dump(dataclasses.asdict(report), report_file, indent=1)
    click.echo("\n".join(_summary(report)))
    if report.breaches:
        sys.exit(1)
    shutil.rmtree(folder)


def _summary(report):
    for name, count in sorted(collections.Counter(report.inflicted).items()):
        times = [seconds for fault, seconds in report.recoveries if fault == name]
        recovery = (
            f", moving after {statistics.median(times):.1f} s, at most {max(times):.1f}" if times else ""
        )
        yield f"{name}: {count}{recovery}"
    yield from (f"{name}: skipped, since {reason}" for name, reason in report.skipped.items())
    yield from (f"{name}: {total}" for name, total in report.totals.items())
    yield from (f"{name} failed: {reason}" for name, reason in report.failed_runs.items())
    yield from (f"BREACH: {breach}" for breach in report.breaches)
    yield f"{len(report.inflicted)} faults, {len(report.breaches)} breaches."


main()
