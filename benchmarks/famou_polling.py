"""What it costs to follow many running Famou experiments, and whether each is polled on time.

Each experiment makes an iteration, with a new program on its leaderboard, as often as --iteration-seconds
says. CPU is user and system time of the whole portal, idle workers included, without the loopback Famou.
"""

import itertools
import statistics
import time
from collections import defaultdict

import click
import psutil

from benchmarks.processes import tree_cpu
from benchmarks.served_portal import served_portal
from tests.fakes.famou import Famou

CONFIG = "evolve_config: {max_iterations: 1000}"


@click.command(help=__doc__)
@click.option("--experiments", type=click.IntRange(1), default=1000, show_default=True)
@click.option("--seconds", type=click.IntRange(45), default=120, show_default=True)
@click.option("--iteration-seconds", type=click.FloatRange(1), default=75, show_default=True)
def main(experiments: int, seconds: int, iteration_seconds: float) -> None:
    with Famou() as cloud, served_portal() as portal:
        fields = {"kind": "famou", "name": "Loopback", "address": cloud.url, "key": cloud.key}
        portal.api.post("/api/v1/connections/", json=fields).raise_for_status()
        going = [cloud.start_elsewhere(f"e{number}", CONFIG) for number in range(experiments)]
        click.echo(f"Adopting {experiments:,} experiments...", err=True)
        for experiment in going:
            portal.api.post("/api/v1/famou/adopt/", json={"exp_id": experiment.id}).raise_for_status()

        root = psutil.Process(portal.pid)
        began, cpu_before = time.time(), tree_cpu(root)
        for step, experiment in enumerate(itertools.cycle(going), 1):
            due = step * iteration_seconds / experiments
            time.sleep(max(0, began + min(due, seconds) - time.time()))
            if due > seconds:
                break
            experiment.found(f"x = {step}\n", step)
        ended, cpu = time.time(), tree_cpu(root) - cpu_before

    polls = defaultdict(list)
    for call in cloud.made("GetExperiment"):
        polls[call.body["expId"]].append(call.at)
    gaps = [b - a for times in polls.values() for a, b in itertools.pairwise(times) if b > began]
    longest = max(*gaps, *(ended - times[-1] for times in polls.values()))
    click.echo(f"Polls: {len(gaps):,}, of {len(polls):,} experiments in {ended - began:.0f} s")
    click.echo(f"Seconds between polls: median {statistics.median(gaps):.1f}, longest {longest:.1f}")
    click.echo(f"CPU: {100 * cpu / (ended - began):.1f}% of one core")


if __name__ == "__main__":
    main()
