"""The CPU time of checking winners and showing them, in a long run among many.

python -m benchmarks.winners [--candidates 100000] [--runs 10000] works in a temporary SKERRY_HOME.
"""

import argparse
import os
import tempfile
import time
from functools import partial

from portal import boot


def measure(candidates: int, runs: int) -> None:

    from benchmarks import large_run
    from fleet.models import Review
    from fleet.trust import reviewing, selectors, showing
    from portal.models import Team
    from runs.models import Run

    team = Team.objects.create(name="Benchmark")
    ended = Run.objects.bulk_create(Run(team=team, state="completed") for _ in range(runs))
    run = large_run.build(team, candidates, texts=False)
    Review.objects.bulk_create(Review(run=each, state="completed") for each in ended)
    Review.objects.create(run=run, state=run.state, best_number=run.best_number)
    for name, step in {
        "An idle sweep": reviewing.sweep,
        "Reading what a verdict needs": partial(selectors.field_of, run),
        "Reading the Winners tab": partial(selectors.winners, run),
        "Reading the overview's facts": partial(showing.facts, run),
    }.items():
        began = time.process_time()
        for _ in range(20):
            step()
        print(f"{name}: {(time.process_time() - began) * 50:.1f} ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=100_000)
    parser.add_argument("--runs", type=int, default=10_000)
    with tempfile.TemporaryDirectory() as home:
        os.environ["SKERRY_HOME"] = home
        boot.prepare()
        measure(**vars(parser.parse_args()))
