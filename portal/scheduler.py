"""Celery's scheduler, with no file of its own and no message that nobody needs."""

import contextlib
import socket
from collections.abc import Iterator
from typing import Any

from celery import beat
from django.db import Error as DatabaseError
from django.db import connection

from portal import leases
from portal.celery import SCHEDULER_LEASE


class Scheduler(beat.Scheduler):
    """A periodic task that has an `is_wanted` function is sent only while that says so."""

    def setup_schedule(self) -> None:
        super().setup_schedule()
        self.apply_entry(self.schedule["sweep"])  # its first turn is a whole interval away

    def adjust(self, n: float, drift: float = 0) -> float:
        return n  # the stock method wakes 10 ms early, and the loop spins until it is time

    def apply_entry(self, entry: beat.ScheduleEntry, producer: Any = None) -> None:
        with _surviving_the_database():
            if not getattr(self.app.tasks.get(str(entry.task)), "is_wanted", lambda: True)():
                return
        super().apply_entry(entry, producer)

    def apply_async(self, entry: beat.ScheduleEntry, *args: Any, **kwargs: Any) -> Any:
        sent = super().apply_async(entry, *args, **kwargs)
        if entry.name == "sweep":
            # For `skerry doctor`. The lease keeps nobody out: a second scheduler does no harm.
            with _surviving_the_database():
                leases.show_alive(f"{SCHEDULER_LEASE}{socket.gethostname()}")
        return sent


@contextlib.contextmanager
def _surviving_the_database() -> Iterator[None]:
    try:
        yield
    except DatabaseError:
        connection.close()
