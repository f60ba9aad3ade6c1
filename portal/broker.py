"""The broker that needs no server: kombu's filesystem transport, made safe for several processes."""

import time
import uuid
from pathlib import Path
from typing import Any

from django.conf import settings
from kombu.transport import filesystem
from kombu.utils.json import dumps

from portal.home import home


class Channel(filesystem.Channel):
    def _put(self, queue: str, payload: Any, **kwargs: Any) -> None:  # type: ignore[override]
        # The stock method lets a consumer take the file before it is written.
        path = Path(self.data_folder_out, f"{time.time_ns()}_{uuid.uuid4()}.{queue}.msg")
        draft = path.with_suffix(".draft")
        draft.write_text(dumps(payload))
        draft.rename(path)


class Transport(filesystem.Transport):
    Channel = Channel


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
            "polling_interval": 0.05,
        },
    }


def prune_delivered() -> None:
    # A rename sets ctime, and its consumer reads the file right after.
    for message in _folder("delivered").iterdir():
        if message.stat().st_ctime < time.time() - 60:
            message.unlink(missing_ok=True)


def _folder(name: str) -> Path:
    folder = home() / "broker" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
