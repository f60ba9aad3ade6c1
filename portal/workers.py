"""The record of live workers: each `skerry serve` and `skerry worker` keeps one row fresh."""

import contextlib
import logging
import os
import signal
import socket
import sys
import time
from collections.abc import Collection
from datetime import timedelta
from typing import Any

import psutil
from django.conf import settings
from django.db import Error as DatabaseError
from django.db import connection
from django.db.models import QuerySet
from django.db.models.functions import Now

from portal.celery import Queue
from portal.models import Worker
from portal.prepared import prepared

logger = logging.getLogger(__name__)

BEAT_SECONDS = 5
SILENCE = timedelta(seconds=30)
REMEMBERED = timedelta(hours=1)
WORK = {
    Queue.CONTROL: "Following clouds, sending alerts and picking up dropped work",
    Queue.INGEST: "Reading imports and downloads",
    Queue.EVALUATE: "Scoring candidates",
    Queue.SEARCH: "Running searches and calling models",
}


def live() -> QuerySet[Worker]:
    return Worker.objects.filter(seen_at__gte=Now() - SILENCE)


@prepared
def _queues_listened_to() -> "QuerySet[Worker, tuple[Any]]":
    return live().values_list("queues")


def unheard_queues() -> list[Queue]:
    """The queues that no live worker listens to."""
    heard = {queue for (queues,) in _queues_listened_to() for queue in queues}
    return [queue for queue in Queue if queue not in heard]


def warning(unheard: Collection[Queue]) -> str:
    """What waits because nobody listens to these queues, and the command that mends it."""
    if not unheard:
        return ""
    if len(unheard) == len(Queue):
        return "No worker is listening, so nothing runs. Start one with: skerry worker"
    waits = "; ".join(WORK[queue].lower() for queue in unheard)
    command = f"skerry worker --queues {','.join(unheard)}"
    return (
        f"No worker is listening to {' or '.join(unheard)}, so this waits: {waits}. Start one with: {command}"
    )


def evaluation_slots() -> int:
    return settings.WORKER_SLOTS or os.cpu_count() or 1


def beat(pid: int, queues: Collection[Queue], labels: Collection[str]) -> None:
    host = socket.gethostname()
    slots = evaluation_slots() if Queue.EVALUATE in queues else 0
    facts = {"queues": list(queues), "labels": sorted(labels), "slots": slots, "seen_at": Now()}
    if not Worker.objects.filter(host=host, pid=pid).update(**facts):
        local = Worker.objects.filter(host=host)
        local.filter(pk__in=[worker.pk for worker in local if not psutil.pid_exists(worker.pid)]).delete()
        Worker.objects.filter(seen_at__lt=Now() - REMEMBERED).delete()
        Worker.objects.create(host=host, pid=pid, **facts)


def beat_forever(queues: Collection[Queue], labels: Collection[str]) -> None:
    """A program of the supervisor, and so alive for as long as that keeps the queues' processes running."""
    supervisor = os.getppid()
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit())
    try:
        while True:
            try:
                beat(supervisor, queues, labels)
            except DatabaseError as error:
                logger.warning("Could not record this worker's heartbeat: %s", error)
                connection.close()
            time.sleep(BEAT_SECONDS)
    finally:
        with contextlib.suppress(DatabaseError):  # the row falls silent by itself
            Worker.objects.filter(host=socket.gethostname(), pid=supervisor).delete()
