"""The broker that needs no server: kombu's filesystem transport, made safe for several processes.

Each queue has a bell, a named pipe that its consumers wait on, so that they need not keep listing the folder.
"""

import contextlib
import os
import time
import uuid
from functools import cache
from multiprocessing.connection import wait
from pathlib import Path
from queue import Empty
from typing import Any

from django.conf import settings
from kombu.transport import filesystem
from kombu.utils.json import dumps

from portal.home import home

QUIET_SECONDS = 1  # between two looks with no ring, in case another consumer silenced it
FULL_SECONDS = 0.02


class Channel(filesystem.Channel):
    def _put(self, queue: str, payload: Any, **kwargs: Any) -> None:  # type: ignore[override]
        # The stock method lets a consumer take the file before it is written.
        path = Path(self.data_folder_out, f"{time.time_ns()}_{uuid.uuid4()}.{queue}.msg")
        draft = path.with_suffix(".draft")
        draft.write_text(dumps(payload))
        draft.rename(path)
        with contextlib.suppress(OSError):  # nobody listens, or it is ringing already
            bell = os.open(self.bell_path(queue), os.O_WRONLY | os.O_NONBLOCK)
            try:
                os.write(bell, b"!")
            finally:
                os.close(bell)

    def bell_path(self, queue: str) -> Path:
        return Path(self.control_folder, f"{queue}.bell")


class Transport(filesystem.Transport):
    Channel = Channel
    channels: list[Any]
    cycle: Any

    def drain_events(self, connection: Any, timeout: float | None = None, **_: Any) -> None:
        """Deliver one message, or wait until it is worth calling again."""
        ready = [channel for channel in self.channels if channel.qos.can_consume()]
        queues = [(channel, queue) for channel in ready for queue in channel._active_queues]
        bells = [_bell(channel.bell_path(queue)) for channel, queue in queues]
        try:
            self.cycle.get(self._deliver, timeout=timeout)
        except Empty:
            # With no bell, this consumer has all that it can hold, and nothing rings when it has room again.
            seconds = QUIET_SECONDS if bells else FULL_SECONDS
            wait(bells, seconds if timeout is None else min(seconds, timeout))
            for bell in bells:
                with contextlib.suppress(BlockingIOError):
                    os.read(bell, 65536)


@cache
def _bell(path: Path) -> int:
    with contextlib.suppress(FileExistsError):
        os.mkfifo(path)
    return os.open(path, os.O_RDWR | os.O_NONBLOCK)  # as a writer too, or it would read as closed


def celery_settings() -> dict[str, Any]:
    if settings.REDIS_URL:
        # Messages carry the ids of one database, so portals that share a Redis keep theirs apart.
        prefix = f"skerry:{settings.DATABASES['default']['NAME']}:"
        return {"broker_url": settings.REDIS_URL, "broker_transport_options": {"global_keyprefix": prefix}}
    waiting = _folder("waiting")
    return {
        "broker_url": "filesystem://localhost",
        "broker_transport": "portal.broker:Transport",
        "broker_transport_options": {
            "data_folder_in": str(waiting),
            "data_folder_out": str(waiting),
            "control_folder": str(_folder("control")),
            # Claiming a message is a rename, which is atomic only within one filesystem.
            "store_processed": True,
            "processed_folder": str(_folder("delivered")),
        },
    }


def prune_delivered() -> None:
    # A rename sets ctime, and its consumer reads the file right after.
    for message in _folder("delivered").iterdir():
        with contextlib.suppress(FileNotFoundError):  # sweeps can overlap
            if message.stat().st_ctime < time.time() - 60:
                message.unlink()


def _folder(name: str) -> Path:
    folder = home() / "broker" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
