"""The CPU time of Home, Alerts and Fleet, and of the sweeps behind them, on a site with many runs.

SKERRY_HOME=$(mktemp -d) python -m benchmarks.home_pages [--runs 10000] [--candidates 100000]
"""

import argparse
import random
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from portal import boot

if TYPE_CHECKING:
    from portal.models import Team

RUNNING = 20
PATHS = ("/", "/api/v1/home/", "/alerts/", "/alerts/?open=on", "/fleet/")
SWEEPS = ("watch", "credits", "monitors", "deliveries")


def fill(team: "Team", runs: int, candidates: int) -> None:
    """Each ended run has been watched and has an alert. One of those running has `candidates`."""
    from django.utils import timezone

    from runs.alerts.models import Alert, Watch
    from runs.models import Candidate, Run
    from runs.recorder import NewCandidate, recording

    now, pick = timezone.now(), random.Random(0)
    over = {"team": team, "backend": "shinka", "best_score": 1, "best_number": 0, "candidate_count": 1}
    ended = Run.objects.bulk_create(
        Run(name=f"Run {n}", state="completed" if n % 10 else "failed", **over) for n in range(runs)
    )
    Candidate.objects.bulk_create(Candidate(run=run, number=0, score=1, is_record=True) for run in ended)
    Watch.objects.bulk_create(Watch(run=run, revision=0, is_over=True, best_at=now) for run in ended)
    Alert.objects.bulk_create(
        Alert(
            team=team,
            run=run,
            kind="failed" if run.state == "failed" else "finished",
            is_open=run.state == "failed",
            fingerprint=run.pk,
            subject=run.name,
            message="Made up.",
            path=run.get_absolute_url(),
        )
        for run in ended
    )
    for count in [*[200] * (RUNNING - 1), candidates]:
        run = Run.objects.create(
            team=team,
            name=f"{count:,} so far",
            backend="shinka",
            state="running",
            planned=2 * count,
            paced_at=now,
        )
        for first in range(0, count, 10_000):
            scores = [pick.random() * number**0.2 for number in range(first, min(count, first + 10_000))]
            with recording(run.pk) as recorder:
                recorder.add_candidates([NewCandidate(Candidate(score=score), {}) for score in scores])


def report(label: str, work: Callable[[], object]) -> None:
    from django.db import connection
    from django.test.utils import CaptureQueriesContext

    work()
    cpu, wall = [], []
    for _ in range(9):
        began = time.process_time(), time.perf_counter()
        work()
        cpu.append(time.process_time() - began[0])
        wall.append(time.perf_counter() - began[1])
    with CaptureQueriesContext(connection) as queries:
        work()
    typical, best = statistics.median(cpu) * 1e3, min(wall) * 1e3
    print(f"{label:20} {typical:6.1f} ms CPU {best:6.1f} ms at best {len(queries):3} queries")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    parser.add_argument("--candidates", type=int, default=100_000)
    options = parser.parse_args()
    boot.prepare()
    from django.test import Client

    from portal.models import Role, Team, User
    from portal.registries import sweeps

    team, is_new = Team.objects.get_or_create(name="Benchmark")
    if is_new:
        team.memberships.create(user=User.objects.create_user("benchmark"), role=Role.MEMBER)
        fill(team, options.runs, options.candidates)
    for name in SWEEPS:
        report(f"sweep {name}", sweeps[name].run)
    client = Client(headers={"Host": "localhost"})
    client.force_login(User.objects.get(username="benchmark"))

    def fetch(path: str) -> None:
        assert client.get(path).status_code == 200

    for path in PATHS:
        report(path, partial(fetch, path))


if __name__ == "__main__":
    main()
