"""Times lists, filters, search, export and delete in the installation in SKERRY_HOME, which it fills.

python -m benchmarks.finding [--candidates 1000000] [--runs 10000] [--export] [--delete]

Times are from request to last byte, in this process. On SQLite, CPU time includes the database's.
"""

import argparse
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from benchmarks import large_run
from portal import boot

RUN_QUERIES = ("", "page=150&ordering=-best_score", "q=tuning+77", "tag=paper&state=failed&ordering=name")


def candidate_queries(size: int) -> list[str]:
    deep = size * 9 // 10
    return [
        "",
        f"offset={deep}",
        f"ordering=-score&after={size // 100}",
        f"ordering=-score&offset={deep}",
        "valid=false",
        "min_score=1.05&ordering=number",
        "records=true&ordering=-score",
        f"island=3&origin=small-model&edit=repair&after={deep}",
        "island=3&ordering=-score",
        "q=weight",
        f"q={deep}",
        "q=nowhere",
        "q=total+weight+6&ordering=-score",
        "q=syntaxerror&ordering=-score",
    ]


@contextmanager
def timed(label: str) -> Iterator[None]:
    wall, cpu = time.perf_counter(), time.process_time()
    yield
    print(f"{label}: {time.process_time() - cpu:.1f} s CPU, {time.perf_counter() - wall:.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--export", action="store_true")
    parser.add_argument("--delete", action="store_true")
    options = parser.parse_args()
    boot.prepare()
    from django.db import connection
    from django.test import Client

    from portal.models import Team
    from portal.services.accounts import operator
    from runs.finding import index
    from runs.models import Run
    from runs.upkeep import purging, services

    team, user, size = Team.objects.earliest("pk"), operator(), options.candidates
    run = Run.objects.filter(candidate_count=size, deleted=False).first() or large_run.build(team, size)
    Run.objects.bulk_create(
        Run(
            team=team,
            name=f"Tuning {n}",
            backend="benchmark",
            state=("completed", "failed")[n % 2],
            best_score=n * 7919 % 1000,
            tag_text=",paper," * (n % 7 == 0),
            created_by=user,
        )
        for n in range(Run.objects.count(), options.runs)
    )
    with timed(f"Indexing {size - run.indexed_count:,} candidates"):
        while index.shelve_next(run):
            pass
    if connection.vendor == "postgresql":
        connection.cursor().execute("VACUUM ANALYZE")  # as autovacuum would have by now
    client = Client(SERVER_NAME="localhost")
    client.force_login(user)

    def measure(path: str) -> str:
        samples = []
        for _ in range(3):
            wall, cpu = time.perf_counter(), time.process_time()
            assert client.get(path).status_code == 200, path
            samples.append((time.process_time() - cpu, time.perf_counter() - wall))
        return "{:5.0f} {:5.0f}".format(
            *(1000 * statistics.median(each) for each in zip(*samples, strict=True))
        )

    print(f"{'Median ms, CPU and wall':60} {'page':>11} {'API':>11}")
    for query in RUN_QUERIES:
        print(f"runs?{query:55}", measure(f"/runs/run/?{query}"), measure(f"/api/v1/runs/?{query}"))
    for query in candidate_queries(size):
        path = f"/runs/{run.pk}/candidates/?{query}"
        print(f"candidates?{query:49}", measure(path), measure(f"/api/v1{path}"), flush=True)
    print(f"{'report':60}", measure(f"/runs/{run.pk}/export/report/"))
    if options.export:
        process, sent, most = psutil.Process(), 0, 0
        with timed("Export as CSV"):
            for chunk in client.get(f"/api/v1/runs/{run.pk}/export/").streaming_content:
                sent, most = sent + len(chunk), max(most, process.memory_info().rss)
        print(f"{sent / 1e6:.0f} MB sent, with at most {most / 1e6:.0f} MB in memory", flush=True)
    if options.delete:
        with timed("Delete"):
            services.delete_runs(actor=user, runs=[run], confirmed=True)
            steps = sorted(purging.steps(run))
        print(
            f"{len(steps):,} transactions: median {statistics.median(steps):.3f} s, longest {steps[-1]:.3f} s"
        )


if __name__ == "__main__":
    main()
