"""The cloud's log, copied into the run's own: live while someone reads it, and otherwise now and then."""

import asyncio
import contextlib
import threading
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

from asgiref.sync import sync_to_async
from django.db.models import QuerySet
from django.utils import timezone

from experiments.famou import accounts, following, timing
from experiments.famou.cloud import Cloud
from experiments.famou.models import DELETED, CloudExperiment
from experiments.famou.replies import LogLine
from portal import bulk, leases
from portal.celery import Queue, nudge
from portal.errors import SkerryError
from portal.models import Lease
from portal.prepared import prepared
from runs.models import ENDED, Event, Level, Run
from runs.recorder import recording

SHORT_REPLAY, LONGEST_REPLAY = 200, 5000
READER_QUIET_SECONDS, WORKER_QUIET_SECONDS = 1, 3  # silence for that long ends a copy
COPIES_AT_ONCE = 64
TAIL = timedelta(minutes=2)  # how long a log that marks no end may go on after its experiment
GIVE_UP = timedelta(days=1)
WANTED_FOR = timedelta(minutes=10)
STREAM_QUIET_SECONDS = 120
FLUSH_SECONDS = 0.5
MOST_STREAMS = 100
LEASES = "famou-log:"


def wanted() -> QuerySet[CloudExperiment]:
    streamed = CloudExperiment.objects.filter(log_wanted_until__gt=timezone.now())
    return streamed.exclude(run__state__in=ENDED)


def due() -> QuerySet[CloudExperiment]:
    return following.experiments().filter(log_due_at__lte=timezone.now())


def sweep() -> None:
    if due().exists():
        nudge(Queue.INGEST, "famou.copy_logs")
    held = leases.held_names(LEASES)
    for run_id in wanted().order_by("-log_wanted_until").values_list("pk", flat=True)[:MOST_STREAMS]:
        if f"{LEASES}{run_id}" not in held:
            nudge(Queue.SEARCH, "famou.log", run_id)


def before_reading(run: Run) -> None:
    """Keep the stream open. If there is none, fetch what is there now, so that the reader sees it."""
    experiment = following.experiments().get(pk=run.pk)
    until, now = experiment.log_wanted_until, timezone.now()
    if not experiment.exp_id or run.backend_status == DELETED:
        return
    if run.ended_at:
        if experiment.log_due_at and (experiment.log_due_at < now or now < run.ended_at + TAIL):
            copy([experiment])
    elif until is None or until < now + WANTED_FOR / 2:
        CloudExperiment.objects.filter(pk=run.pk).update(log_wanted_until=now + WANTED_FOR)
        if until is None or until < now:
            copy([experiment])
        nudge(Queue.SEARCH, "famou.log", run.pk)


def copy_due() -> None:
    with leases.hold("famou-logs") as lease:
        if lease:
            batch = due().defer("prompt", "manifest", "rows").order_by("log_due_at")[:COPIES_AT_ONCE]
            copy(list(batch), WORKER_QUIET_SECONDS)


def copy(experiments: list[CloudExperiment], quiet_seconds: float = READER_QUIET_SECONDS) -> None:
    """Fetch what each log has gained, all at once, and say when to look again."""
    with ThreadPoolExecutor(COPIES_AT_ONCE) as pool:
        clouds, asked = accounts.Clouds(), {}
        for experiment in experiments:
            _schedule(experiment, timing.after(timing.LOG_SECONDS))
            with contextlib.suppress(SkerryError):  # polling reports what is wrong
                asked[experiment] = pool.submit(_fetch, clouds.of(experiment), experiment, quiet_seconds)
        for experiment, answer in asked.items():
            lines, whole = answer.result()
            _keep(experiment, lines)
            over_for = timezone.now() - (experiment.run.ended_at or timezone.now())
            is_last = experiment.run.ended_at and whole and (lines[-1].is_end or over_for > TAIL)
            if is_last or over_for > GIVE_UP:
                _schedule(experiment, None)
            elif len(lines) > SHORT_REPLAY:
                _schedule(experiment, timing.after(timing.LOG_BUSY_SECONDS))


def _schedule(experiment: CloudExperiment, due_at: datetime | None) -> None:
    """Unless a change of state has set a time of its own since `experiment` was read."""
    CloudExperiment.objects.filter(pk=experiment.pk, log_due_at=experiment.log_due_at).update(
        log_due_at=due_at
    )
    experiment.log_due_at = due_at


def _fetch(cloud: Cloud, experiment: CloudExperiment, quiet_seconds: float) -> tuple[list[LogLine], bool]:
    """The latest lines, back to the last one kept, and whether the cloud had no more. Makes no query."""
    lines: list[LogLine] = []
    with contextlib.suppress(SkerryError):
        for replay in (SHORT_REPLAY, LONGEST_REPLAY):
            deadline = time.monotonic() + 4 * quiet_seconds
            for line in cloud.log(experiment.exp_id, replay, quiet_seconds):
                if (
                    not lines
                    and replay == SHORT_REPLAY
                    and line.line_number > max(experiment.log_line, 0) + 1
                ):
                    break  # it does not reach back far enough
                lines.append(line)
                if time.monotonic() > deadline:
                    return lines, False
            else:
                return lines, bool(lines)
    return lines, False


async def stream(run_id: int, lease: Lease) -> None:
    experiment = await following.experiments().aget(pk=run_id)
    try:
        cloud = await sync_to_async(accounts.cloud_of)(experiment)
    except SkerryError:
        return
    lines: deque[LogLine] = deque()
    stop = threading.Event()
    reader = threading.Thread(target=_read, args=[cloud, experiment.exp_id, lines, stop], daemon=True)
    reader.start()
    try:
        while reader.is_alive() or lines:
            await asyncio.sleep(FLUSH_SECONDS)
            if lines:
                await sync_to_async(_keep)(experiment, [lines.popleft() for _ in range(len(lines))])
                if not await wanted().filter(pk=run_id).aexists():
                    return
    finally:
        stop.set()


def _read(cloud: Cloud, exp_id: str, lines: deque[LogLine], stop: threading.Event) -> None:
    with contextlib.suppress(SkerryError):  # the sweep opens it again
        for line in cloud.log(exp_id, LONGEST_REPLAY, STREAM_QUIET_SECONDS):
            lines.append(line)
            if stop.is_set():
                return


def _keep(experiment: CloudExperiment, lines: list[LogLine]) -> None:
    """Every stream starts with a replay, so lines are known by their numbers."""
    lines = [
        line for line in lines if line.line_number > experiment.log_line and (line.log or not line.is_end)
    ]
    if not lines:
        return
    with recording(experiment.pk) as recorder:
        [(last,)] = _last_line_kept(experiment.pk)
        if (first := lines[0].line_number) > (expected := max(last, 0) + 1):
            recorder.log(
                f"Famou no longer replays lines {expected} to {first - 1} of its log.", Level.WARNING
            )
        new = (line.log for line in lines if line.log and line.line_number > last)
        bulk.create([Event(run_id=experiment.pk, message=text) for text in new])
        bulk.update(CloudExperiment, ["log_line"], [[max(last, lines[-1].line_number), experiment.pk]])


@prepared
def _last_line_kept(run_id: int) -> "QuerySet[CloudExperiment, tuple[int]]":
    return CloudExperiment.objects.filter(pk=run_id).values_list("log_line")
