"""Polling: one task asks about every experiment that is due, many at a time, and records what changed."""

import logging
import time
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db import transaction
from django.db.models import F, QuerySet
from django.db.models.lookups import In
from django.utils import timezone

from experiments.famou import accounts, leaderboard, timing
from experiments.famou.cloud import Cloud, is_passing
from experiments.famou.models import DELETED, CloudExperiment
from experiments.famou.replies import Status
from portal import bulk, leases
from portal.celery import SWEEP_SECONDS, Queue, nudge
from portal.errors import BackendError, InvalidArgumentError, SkerryError
from portal.prepared import prepared
from runs.models import ENDED, Level, RunState
from runs.recorder import Recorder, recording

logger = logging.getLogger(__name__)

CALLS_AT_ONCE = 16
BATCH = 250
TURN_SECONDS = 60
PAUSE_LIFETIME_SECONDS = 48 * 3600

STATES = {
    "DRAFT": RunState.QUEUED,
    "CREATED": RunState.QUEUED,
    "RUNNING": RunState.RUNNING,
    "PAUSING": RunState.RUNNING,
    "PAUSED": RunState.PAUSED,
    "COMPLETED": RunState.COMPLETED,
    "FAILED": RunState.FAILED,
    "INVALID": RunState.FAILED,
    "CANCELLED": RunState.CANCELLED,
    "CANCELED": RunState.CANCELLED,
}


def state_of(status: Status) -> RunState:
    return STATES.get(status.status.upper(), RunState.UNKNOWN)


@dataclass
class Sighting:
    status: Status | None = None
    harvest: leaderboard.Harvest | None = None
    error: SkerryError | None = None
    warnings: tuple[str, ...] = ()


def experiments() -> QuerySet[CloudExperiment]:
    return CloudExperiment.objects.select_related("run", "connection", "hybrid")


def due() -> QuerySet[CloudExperiment]:
    return experiments().filter(due_at__lte=timezone.now())


def poll_due() -> None:
    with leases.hold("famou-poll") as lease, ThreadPoolExecutor(CALLS_AT_ONCE) as pool:
        began = time.monotonic()
        while lease and time.monotonic() - began < TURN_SECONDS:
            batch = list(due().defer("prompt", "manifest").order_by("due_at")[:BATCH])
            _poll_batch(batch, pool)
            if len(batch) < BATCH:
                return


def _poll_batch(batch: list[CloudExperiment], pool: ThreadPoolExecutor) -> None:
    clouds = accounts.Clouds()
    asked = {}
    for experiment in batch:
        try:
            asked[pool.submit(look, clouds.of(experiment), experiment)] = experiment
        except SkerryError as error:
            record(experiment, Sighting(error=error))
    quiet = {}
    for answer in as_completed(asked):
        try:
            if _is_news(asked[answer], answer.result()):
                record(asked[answer], answer.result())
            else:
                quiet[asked[answer]] = answer.result()
        except Exception:  # postponed, so that it cannot jam the others
            logger.exception("Could not follow run %s", asked[answer].pk)
            CloudExperiment.objects.filter(pk=asked[answer].pk).update(
                due_at=timing.after(timing.poll_seconds())
            )
    _reschedule(quiet)


def refresh(run_id: int) -> Sighting:
    """Poll one experiment now."""
    experiment = experiments().get(pk=run_id)
    if not experiment.exp_id or experiment.run.backend_status == DELETED:
        return Sighting()
    try:
        sighting = look(accounts.cloud_of(experiment), experiment)
    except SkerryError as error:
        sighting = Sighting(error=error)
    record(experiment, sighting)
    return sighting


def status_for_preview(cloud: Cloud, experiment: CloudExperiment, *words: str) -> Status:
    """The cloud's own status, which must be one of these. If it is not, the run catches up."""
    status = cloud.status(experiment.exp_id)
    if status.status not in words:
        refresh(experiment.pk)
    require(status, *words)
    return status


def require(status: Status, *words: str) -> None:
    if status.status not in words:
        raise InvalidArgumentError(
            f"Famou says it is {status.status}, and it must be {' or '.join(words)}.", final=True
        )


def poll_soon(run_id: int) -> None:
    if CloudExperiment.objects.filter(pk=run_id, due_at__isnull=False, failures=0).update(
        due_at=timezone.now()
    ):
        nudge(Queue.CONTROL, "famou.poll")


def look(cloud: Cloud, experiment: CloudExperiment) -> Sighting:
    """Ask the cloud. Makes no query, so it can run in any thread."""
    sighting = Sighting()
    try:
        sighting.status = status = cloud.status(experiment.exp_id)
        moved = status.evolution.current_iterations is None or _mark(status) != experiment.board_read_at
        if moved and state_of(status) != RunState.QUEUED:
            sighting.harvest = leaderboard.fetch(cloud, experiment)
    except SkerryError as error:
        if sighting.status is None or is_passing(error):
            sighting.error = error
        elif state_of(sighting.status) == RunState.COMPLETED:  # before then, there may be none yet
            cloud.warnings.append(f"The leaderboard cannot be read. {error}")
    sighting.warnings = tuple(cloud.warnings)
    return sighting


def record(experiment: CloudExperiment, sighting: Sighting) -> None:
    """Write what was seen, unless something else has been written since `experiment` was read."""
    if not _is_news(experiment, sighting):
        _reschedule({experiment: sighting})
        return
    status, changes = sighting.status, _changes(experiment, sighting)
    with recording(experiment.pk) as recorder:
        if not _unwritten([experiment]):
            return
        fields = {"epoch": experiment.epoch + 1, **changes, **_schedule(experiment, sighting)}
        bulk.update(CloudExperiment, list(fields), [[*fields.values(), experiment.pk]])
        if "out_of_touch_since" in changes:
            if sighting.error:
                recorder.log(f"Out of touch. {sighting.error}", Level.WARNING)
            else:
                recorder.log("Back in touch with Famou.")
        pass_on(recorder, sighting.warnings)
        if sighting.harvest and sighting.harvest.rows:
            leaderboard.keep(recorder, experiment, sighting.harvest)
        if status and _has_moved(experiment, status):
            _move(recorder, experiment, status)


def _is_news(experiment: CloudExperiment, sighting: Sighting) -> bool:
    moved = sighting.status and _has_moved(experiment, sighting.status)
    found = sighting.harvest and sighting.harvest.rows
    return bool(moved or found or sighting.warnings or _changes(experiment, sighting))


def _has_moved(experiment: CloudExperiment, status: Status) -> bool:
    return (status.status, state_of(status)) != (experiment.run.backend_status, experiment.run.state)


def _changes(experiment: CloudExperiment, sighting: Sighting) -> dict[str, Any]:
    status = sighting.status
    seen = _trouble(experiment, sighting.error) | (_figures(status) if status else {})
    if status and sighting.harvest:
        seen["board_read_at"] = _mark(status)
    return {name: value for name, value in seen.items() if getattr(experiment, name) != value}


def _reschedule(quiet: dict[CloudExperiment, Sighting]) -> None:
    """Most polls find no news, so they share a transaction."""
    if not quiet:
        return
    with transaction.atomic():
        schedules = {each.pk: _schedule(each, quiet[each]) for each in _unwritten(list(quiet))}
        rows = [[schedule["due_at"], schedule["failures"], pk] for pk, schedule in schedules.items()]
        bulk.update(CloudExperiment, ["due_at", "failures"], rows)


def _unwritten(read: list[CloudExperiment]) -> list[CloudExperiment]:
    """Locks them, and returns those that nothing has written to since they were read."""
    epochs = dict(_locked_epochs([experiment.pk for experiment in read]))
    return [experiment for experiment in read if epochs.get(experiment.pk) == experiment.epoch]


@prepared
def _locked_epochs(run_ids: list[int]) -> "QuerySet[CloudExperiment, tuple[int, int]]":
    chosen = CloudExperiment.objects.filter(In(F("pk"), run_ids))  # `pk__in` takes no blanks for a relation
    return chosen.select_for_update().values_list("pk", "epoch")


def pass_on(recorder: Recorder, warnings: Iterable[str]) -> None:
    """Each of the cloud's warnings once, however often it repeats them."""
    for warning in dict.fromkeys(warnings):
        if not recorder.run.events.filter(level=Level.WARNING, message=warning).exists():
            recorder.log(warning, Level.WARNING)


def _mark(status: Status) -> str:
    return f"{status.status} {status.evolution.current_iterations}"


def _figures(status: Status) -> dict[str, Any]:
    stage, spending = status.current_stage, status.cost_confirmation
    figures = {
        "iteration": status.evolution.current_iterations,
        "max_iterations": status.max_iterations,
        "file_id": status.file_id or None,
        "used_credits": spending.used_credits,
        "refunded_credits": spending.refunded_credits,
    }
    return {name: value for name, value in figures.items() if value is not None} | {
        "progress": stage.progress,
        "stage": stage.stage,
        "stage_status": stage.status,
        "message": stage.message,
    }


def _trouble(experiment: CloudExperiment, error: SkerryError | None) -> dict[str, Any]:
    return {
        "out_of_touch_since": error and (experiment.out_of_touch_since or timezone.now()),
        "trouble": str(error or ""),
        "trouble_type": error.error_type if error else "",
    }


def _schedule(experiment: CloudExperiment, sighting: Sighting) -> dict[str, Any]:
    seconds, status = timing.poll_seconds(), sighting.status
    if sighting.error or status is None:
        return {"due_at": timing.after(seconds, experiment.failures), "failures": experiment.failures + 1}
    if state_of(status) in ENDED:
        return {"due_at": None, "failures": 0}
    if status.status in ("DRAFT", "PAUSING"):  # these pass in moments, with someone watching
        seconds = min(seconds, SWEEP_SECONDS)
    # On average a poll waits half a sweep to be found.
    return {"due_at": timing.after(seconds) - timedelta(seconds=SWEEP_SECONDS / 2), "failures": 0}


def _move(recorder: Recorder, experiment: CloudExperiment, status: Status) -> None:
    run, state, stage = recorder.run, state_of(status), status.current_stage
    if (
        state == RunState.COMPLETED
        and experiment.orders.filter(kind="continue", due_at__isnull=False).exists()
    ):
        return  # the cloud has yet to act on it
    run.backend_status = status.status
    if state == RunState.FAILED:
        invalid = status.status == "INVALID" or stage.stage == "INIT"
        what = "Online validation failed" if invalid else "The experiment failed on Famou"
        recorder.fail(BackendError(f"{what}: {stage.message or 'Famou gives no details.'}"))
    elif state == RunState.UNKNOWN:
        recorder.set_state(state, f"Famou says {status.status!r}, which Skerry does not know.", Level.WARNING)
    else:
        recorder.set_state(state, f"Famou says {status.status}.")
    cancelled_at = None
    if state == RunState.PAUSED:
        since = accounts.read_time(status.update_time) or timezone.now()
        cancelled_at = since + timedelta(
            seconds=status.cost_confirmation.exp_pause_ttl or PAUSE_LIFETIME_SECONDS
        )
    log_due_at = timing.after(0 if state in ENDED else timing.LOG_BUSY_SECONDS)
    CloudExperiment.objects.filter(pk=run.pk).update(cancelled_at=cancelled_at, log_due_at=log_due_at)
