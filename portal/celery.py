"""The Celery app. Wanted work is always a row; a message only says that it is worth looking now."""

import sys
from enum import StrEnum
from functools import partial

from celery import Celery
from django.db import transaction

from portal import broker

SWEEP_SECONDS = 5
SCHEDULER_LEASE = "scheduler:"  # and its host


class Queue(StrEnum):
    CONTROL = "control"
    INGEST = "ingest"
    EVALUATE = "evaluate"
    SEARCH = "search"


app = Celery("skerry")
app.add_defaults(broker.celery_settings)
app.conf.update(
    task_default_queue=Queue.CONTROL.value,
    task_ignore_result=True,
    # Or Celery reconnects for every task. portal.programs applies Django's own rules instead.
    CELERY_DB_REUSE_MAX=sys.maxsize,
    worker_enable_remote_control=False,
    worker_hijack_root_logger=False,
    worker_redirect_stdouts=False,
    beat_scheduler="portal.scheduler:Scheduler",
    beat_schedule={"sweep": {"task": "portal.sweep", "schedule": SWEEP_SECONDS, "options": {"expires": 30}}},
)
app.set_default()
app.autodiscover_tasks()


def labelled_queue(label: str) -> str:
    """Only evaluation workers with this label listen to it."""
    return f"{Queue.EVALUATE}-{label}"


def nudge(queue: Queue | str, task: str, *ids: int) -> None:
    """Send a task once the transaction commits. It may be lost or expire: a sweep sends it again."""
    send = partial(app.send_task, task, ids, queue=str(queue), expires=30, retry=False)
    transaction.on_commit(lambda: send(), robust=True)
