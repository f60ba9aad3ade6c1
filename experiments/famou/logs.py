"""The cloud's log, copied into the run's own while someone reads it, and once more at the end."""

import asyncio
import contextlib
import threading
import time
from collections import deque
from datetime import timedelta

from asgiref.sync import sync_to_async
from django.db.models import QuerySet
from django.utils import timezone

from experiments.famou import accounts, following
from experiments.famou.cloud import Cloud
from experiments.famou.models import DELETED, CloudExperiment
from portal import leases
from portal.celery import Queue, nudge
from portal.errors import SkerryError
from portal.models import Lease
from runs.models import ENDED, Event, Level, Run
from runs.recorder import recording

WANTED_FOR = timedelta(minutes=10)
CATCH_UP_QUIET_SECONDS, CATCH_UP_SECONDS = 1, 4
STREAM_QUIET_SECONDS = 120
FLUSH_SECONDS = 0.5
MOST_STREAMS = 100
LEASES = "famou-log:"

Line = tuple[int, str, bool]


def wanted() -> QuerySet[CloudExperiment]:
    return CloudExperiment.objects.filter(log_wanted_until__gt=timezone.now())


def sweep() -> None:
    held = leases.held_names(LEASES)
    ids = wanted().order_by("-log_wanted_until").values_list("pk", flat=True)[:MOST_STREAMS]
    for run_id in ids:
        if f"{LEASES}{run_id}" not in held:
            nudge(Queue.SEARCH, "famou.log", run_id)


def before_reading(run: Run) -> None:
    """Keep the stream open. If there is none, fetch what is there now, so that the reader sees it."""
    experiment = following.experiments().get(pk=run.pk)
    until, now, over = experiment.log_wanted_until, timezone.now(), run.state in ENDED
    if not experiment.exp_id or run.backend_status == DELETED or (over and until is None):
        return
    if over or until is None or until < now:
        catch_up(experiment)
    if not over and (until is None or until < now + WANTED_FOR / 2):
        CloudExperiment.objects.filter(pk=run.pk).update(log_wanted_until=now + WANTED_FOR)
        nudge(Queue.SEARCH, "famou.log", run.pk)


def catch_up(experiment: CloudExperiment) -> None:
    lines, began = [], time.monotonic()
    with contextlib.suppress(SkerryError):  # polling reports an outage
        for line in accounts.cloud_of(experiment).log(experiment.exp_id, CATCH_UP_QUIET_SECONDS):
            lines.append(line)
            if line[2] or time.monotonic() - began > CATCH_UP_SECONDS:
                break
    keep(experiment.pk, lines)


async def stream(run_id: int, lease: Lease) -> None:
    experiment = await following.experiments().aget(pk=run_id)
    try:
        cloud = await sync_to_async(accounts.cloud_of)(experiment)
    except SkerryError:
        return
    lines: deque[Line] = deque()
    stop = threading.Event()
    reader = threading.Thread(target=_read, args=[cloud, experiment.exp_id, lines, stop], daemon=True)
    reader.start()
    try:
        while reader.is_alive() or lines:
            await asyncio.sleep(FLUSH_SECONDS)
            if lines:
                await sync_to_async(keep)(run_id, [lines.popleft() for _ in range(len(lines))])
                if not await wanted().filter(pk=run_id).aexists():
                    return
    finally:
        stop.set()


def _read(cloud: Cloud, exp_id: str, lines: deque[Line], stop: threading.Event) -> None:
    with contextlib.suppress(SkerryError):  # the sweep opens it again
        for line in cloud.log(exp_id, STREAM_QUIET_SECONDS):
            lines.append(line)
            if line[2] or stop.is_set():
                return


def keep(run_id: int, lines: list[Line]) -> None:
    """Every stream starts with a replay, so lines are known by their numbers."""
    if not lines:
        return
    with recording(run_id) as recorder:
        row = CloudExperiment.objects.filter(pk=run_id)
        last = row.values_list("log_line", flat=True).get()
        new = [(number, text) for number, text, _ in lines if text and number > last]
        if new and len(new) == len(lines) > 1 and new[0][0] > max(last, 0) + 1:
            missed = f"Famou no longer replays lines {max(last, 0) + 1} to {new[0][0] - 1} of its log."
            recorder.log(missed, Level.WARNING)
        Event.objects.bulk_create(Event(run_id=run_id, message=text) for _, text in new)
        row.update(log_line=max([last, *(number for number, _ in new)]))
        if lines[-1][2] and recorder.run.state in ENDED:
            row.update(log_wanted_until=None)
