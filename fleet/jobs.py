"""The queue of evaluations, from both ends."""

import time
from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.db import transaction
from django.db.models import Min, Q, QuerySet
from django.utils import timezone

from fleet.models import Job
from portal import bulk, leases, workers
from portal.celery import Queue, labelled_queue, nudge
from portal.models import Lease
from portal.prepared import planned
from runs.models import ACTIVE

NUDGE_SECONDS = 0.25
KEPT_UNCOLLECTED = timedelta(days=7)

_last_nudge = 0.0


def submit(jobs: Sequence[Job]) -> None:
    bulk.create(jobs)
    if any(not job.is_remote for job in jobs):
        wake_a_worker()


def wake_a_worker() -> None:
    """A worker that finds more than it can take wakes the next, so a few nudges a second are enough."""
    global _last_nudge
    if time.monotonic() - _last_nudge > NUDGE_SECONDS:
        _last_nudge = time.monotonic()
        nudge_workers()


def nudge_workers() -> None:
    """Any worker may get the first message, so each label that a job needs is sent one of its own."""
    wanted = wanted_labels()
    for queue in (Queue.EVALUATE, *map(labelled_queue, wanted and wanted & offered_labels())):
        nudge(queue, "fleet.evaluate")


def wanted_labels() -> set[str]:
    return set(waiting().order_by().values_list("evaluator__worker_label", flat=True).distinct()) - {""}


def offered_labels() -> set[str]:
    return {label for worker in workers.live() if Queue.EVALUATE in worker.queues for label in worker.labels}


def outcomes(ids: Collection[int]) -> dict[int, dict[str, Any]]:
    return {pk: outcome for pk, outcome in _finished(list(ids)) if outcome}


@planned
def _finished(ids: list[int]) -> QuerySet[Job, tuple[int, Any]]:
    return Job.objects.filter(pk__in=ids, outcome__isnull=False).order_by("pk").values_list("pk", "outcome")


def poll_delay(quiet_seconds: float) -> float:
    """Look often while results come quickly, and lose at most a tenth of a longer wait."""
    return min(0.25, max(0.004, quiet_seconds / 10))


def waiting() -> QuerySet[Job]:
    wanted = Q(search=None) | Q(search__run__state__in=ACTIVE)
    return Job.objects.filter(
        wanted, lease=None, outcome__isnull=True, is_twin=False, is_remote=False
    ).order_by("due_at", "pk")


def is_any_waiting(search_id: int) -> bool:
    return bool(_one_waiting(search_id))


@planned
def _one_waiting(search_id: int) -> QuerySet[Job, tuple[int]]:
    return waiting().filter(search=search_id).order_by().values_list("pk")[:1]


def teams_waiting() -> list[int | None]:
    """The teams with a job that this worker may take, the one that has waited longest first."""
    return [team for team, _ in _teams_waiting(_own_labels())]


def _own_labels() -> list[str]:
    return ["", *settings.WORKER_LABELS]


def _claimable(labels: list[str]) -> QuerySet[Job]:
    return waiting().filter(evaluator__worker_label__in=labels)


@planned
def _teams_waiting(labels: list[str]) -> QuerySet[Job, tuple[int | None, Any]]:
    return _claimable(labels).values_list("evaluator__team").annotate(due=Min("due_at")).order_by("due")


@planned
def _next_up(labels: list[str], *, count: int, **conditions: Any) -> QuerySet[Job]:
    return _claimable(labels).filter(**conditions).select_for_update(skip_locked=True, of=["self"])[:count]


@transaction.atomic
def hand_over(
    lease: Lease, finished: dict[int, dict[str, Any]], *, take: int, like: int | None, **only: Any
) -> list[Job]:
    """Store outcomes and claim more that fit `only`: up to `take` for the evaluator `like`, or else one."""
    leases.check(lease)
    # Before any other job is locked, or this and a cancel would each wait for the other's rows.
    bulk.update(Job, ["outcome", "lease"], [(outcome, None, pk) for pk, outcome in finished.items()])
    first = _next_up(_own_labels(), count=take + 1, **only) if take else []
    warm = [job for job in first if job.evaluator_id == like and not job.is_fresh]
    batch = warm[:take] if warm[:1] == first[:1] else first[:1]  # none should wait for another's sandbox
    bulk.update(Job, ["lease"], [(lease.pk, job.pk) for job in batch])
    if len(first) > len(batch) or (batch and only):
        wake_a_worker()
    return batch


def sweep() -> None:
    Job.objects.filter(search=None, due_at__lt=timezone.now() - KEPT_UNCOLLECTED).delete()
    if waiting().exists():
        nudge_workers()
