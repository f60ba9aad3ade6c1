"""The steps of the case `features` that need Django."""

import time

from benchmarks.large_run import build
from portal.models import Team, User
from runs.models import Run


def three_runs(operator: User, candidates: int) -> list[int]:
    return [build(Team.objects.get(), candidates, seed=seed).pk for seed in range(3)]


def await_purge(operator: User) -> None:
    while Run.objects.filter(deleted=True).exists():
        time.sleep(0.1)
