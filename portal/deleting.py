"""Deleting from Django's storage, without taking a file from under a backup."""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager

from django.core.files.storage import default_storage

from portal import leases

_BACKUPS = "backup:"


def delete_stored(name: str) -> None:
    """Call it once no committed row names the file. It waits while a backup catches up with the storage."""
    while is_held_back():
        time.sleep(0.2)
    default_storage.delete(name)


def is_held_back() -> bool:
    return bool(leases.held_names(_BACKUPS))


@contextmanager
def held_back() -> Iterator[None]:
    lease = leases.acquire(f"{_BACKUPS}{uuid.uuid4().hex}")
    assert lease  # the name is new
    try:
        yield
        leases.check(lease)
    finally:
        leases.let_lapse(lease)
