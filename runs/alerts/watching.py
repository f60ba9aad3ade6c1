"""Tells of runs that finish, fail, improve or stall. It reads only what every run has.

News is what happens while Skerry looks on. A run is watched from its launch here, or else from when it is
seen at work, so history that is imported or adopted tells nothing.
"""

import logging
import os
from collections.abc import Iterator
from datetime import timedelta
from functools import cache

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.db.models.functions import Now
from django.urls import reverse
from django.utils import timezone

from portal import bulk
from portal.templatetags.portal import duration
from runs.alerts.models import STOPPAGES, Alert, Kind, Watch
from runs.alerts.raising import raise_alert
from runs.alerts.registries import Trouble
from runs.models import ACTIVE, ENDED, Candidate, Run, RunState
from runs.registries import backend_of
from runs.templatetags.runs import score

logger = logging.getLogger(__name__)

RECENT = timedelta(minutes=10)
BETWEEN_BESTS = timedelta(minutes=10)
TICK_SECONDS = 60
RUNS_AT_ONCE = 20
SLOWER_THAN_EVER = 3
_FIELDS = [field.name for field in Watch._meta.concrete_fields if not field.primary_key]


def stall_seconds() -> int:
    return int(os.environ.get("SKERRY_STALL_SECONDS", 1800))


def sweep() -> None:
    for part in bulk.slices(_changed().all(), RUNS_AT_ONCE):
        _look_at(part)
    # Silence is counted in ticks, so that a night with the portal down or asleep stalls nothing.
    due = _at_work().filter(ticked_at__lte=timezone.now() - timedelta(seconds=TICK_SECONDS))
    if due.exists():
        due.update(silence=F("silence") + TICK_SECONDS, ticked_at=timezone.now())


def _at_work() -> QuerySet[Watch]:
    return Watch.objects.filter(is_over=False, silence__isnull=False)


@cache  # building it costs more than running it
def _changed() -> "QuerySet[Run, int]":
    recently = Now() - RECENT
    known = Exists(Watch.objects.filter(run=OuterRef("pk")))
    running = Q(state=RunState.RUNNING) | (Q(state=RunState.QUEUED) & known)
    # Too quick for any sweep to see it run. Only a backend sets these two fields, and never an import.
    quick = Q(ended_at__gte=recently) & (Q(paced_at__isnull=False) | (Q(error_type__gt="") & known))
    # Some formats do not say whether they run, but their newest candidate does.
    newest = Candidate.objects.filter(run=OuterRef("pk"), number=OuterRef("candidate_count") - 1)
    fresh = newest.filter(created_at__gte=recently, created_at__gt=OuterRef("created_at"))
    growing = Q(state=RunState.UNKNOWN, origin__read_at__gte=recently) & Exists(fresh)
    watched = Q(pk__in=Watch.objects.filter(is_over=False).values("pk"))
    seen = Watch.objects.filter(run=OuterRef("pk"), revision=OuterRef("revision"))
    changed = Run.objects.filter(running | quick | growing | watched, ~Exists(seen), deleted=False)
    return changed.values_list("pk", flat=True)


@transaction.atomic
def _look_at(run_ids: list[int]) -> None:
    # One that is being written is left to the next sweep: waiting for it would hold up the others' writers.
    runs = Run.objects.select_for_update(skip_locked=True).filter(deleted=False).in_bulk(run_ids)
    watches = Watch.objects.in_bulk(runs)
    stopped = set(_stoppages().filter(run__in=run_ids).values_list("run", flat=True))
    for run in runs.values():
        try:
            with transaction.atomic():
                if run.pk in stopped:
                    _close_stoppages(run)
                _look(run, watches.get(run.pk) or Watch(run=run, best_score=run.best_score))
        except Exception:  # one run must not silence the others
            logger.exception("Could not watch run %s", run.pk)


def _look(run: Run, watch: Watch) -> None:
    if run.state in ENDED:
        if not watch.is_over or watch.ended_at != run.ended_at:
            _tell_end(run)
        watch.ended_at, watch.best_score, watch.silence = run.ended_at, run.best_score, None
    else:
        _note_progress(run, watch)
        _tell_best(run, watch)
    watch.revision, watch.is_over = run.revision, run.state in ENDED
    if watch._state.adding:
        watch.save(force_insert=True)
    else:
        bulk.update(Watch, _FIELDS, [[*(getattr(watch, name) for name in _FIELDS), watch.pk]])


def _stoppages() -> QuerySet[Alert]:
    return Alert.objects.filter(is_open=True, kind__in=STOPPAGES)


def _close_stoppages(run: Run) -> None:
    stoppages = _stoppages().filter(run=run)
    if run.state in {*ACTIVE, RunState.CANCELLED}:
        stoppages.update(is_open=False)
    elif run.paced_at:  # it may have gone on and stopped again since the last look
        stoppages.filter(created_at__lt=run.paced_at).update(is_open=False)


def _tell_end(run: Run) -> None:
    run.alerts.filter(is_open=True, kind=Kind.FAILED, created_at__lt=run.ended_at or timezone.now()).update(
        is_open=False
    )
    if run.state == RunState.CANCELLED or run.alerts.filter(is_open=True, kind=Kind.BUDGET).exists():
        return
    if run.state == RunState.FAILED:
        raise_alert(Kind.FAILED, run, run.error or "No cause is known.", once=run.ended_at)
    else:
        found = "No valid candidate" if run.best_score is None else f"Best score {score(run.best_score)}"
        raise_alert(Kind.FINISHED, run, f"{found} of {run.candidate_count:,} candidates.", once=run.ended_at)


def _note_progress(run: Run, watch: Watch) -> None:
    backend, now = backend_of(run), timezone.now()
    gauge, headline = backend.gauge(run), backend.headline(run)
    progress = f"{run.candidate_count} {run.call_count} {gauge.done} {headline}"
    moved = progress != watch.progress
    done = run.candidate_count / run.planned if gauge.done is None and run.planned else gauge.done
    watch.progress, watch.headline, watch.spent = progress, headline, gauge.spent
    watch.done = None if done is None else min(1, done)
    if run.state != RunState.RUNNING and not (run.state == RunState.UNKNOWN and _is_followed(run)):
        watch.silence = None
        return
    if watch.silence is None or watch.paced_from is None:
        watch.paced_at, watch.paced_from = now, watch.done
    if moved or watch.silence is None:
        watch.longest_silence = max(watch.longest_silence, watch.silence or 0)
        watch.silence, watch.ticked_at = 0, now


def _is_followed(run: Run) -> bool:
    origin = getattr(run, "origin", None)
    return bool(origin and origin.feed.followed and not origin.vanished)


def _tell_best(run: Run, watch: Watch) -> None:
    before, now = watch.best_score, timezone.now()
    if run.best_score is None or before is None or run.best_score <= before:
        watch.best_score = run.best_score  # where it starts, or what is left once its best is set aside
    elif not watch.best_at or now - watch.best_at >= BETWEEN_BESTS:
        path = "" if run.best_number is None else reverse("candidate", args=[run.pk, run.best_number])
        message = f"{score(run.best_score)}, up from {score(before)}."
        raise_alert(Kind.NEW_BEST, run, message, once=run.best_score, path=path)
        watch.best_score, watch.best_at = run.best_score, now


def stalled() -> Iterator[Trouble]:
    """A run with slow steps is given longer."""
    silent = _at_work().filter(silence__gte=stall_seconds()).select_related("run")
    for watch in silent.filter(silence__gt=F("longest_silence") * SLOWER_THAN_EVER):
        doubt = " Its files do not say whether it has ended." * (watch.run.state == RunState.UNKNOWN)
        yield Trouble(Kind.STALLED, watch.run, f"No progress for {duration(watch.silence)}.{doubt}")
