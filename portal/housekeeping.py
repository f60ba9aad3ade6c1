"""Clearing what crashes and old work leave on a machine's own disk. Each machine does so for itself."""

import logging
import os
import re
import shutil
import socket
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from django.conf import settings

from portal.home import home
from portal.plugins import Registry

logger = logging.getLogger(__name__)

INTERVAL = timedelta(minutes=10)
MESSAGE_LIFETIME = timedelta(minutes=10)  # workers discard them as expired much sooner
SCRATCH_LIFETIME = timedelta(days=1)
CACHE_LIFETIME = timedelta(days=30)


@dataclass(frozen=True)
class Chore:
    """Runs every few minutes on each machine that has a worker, where a sweep runs on only one."""

    run: Callable[[], None]


chores = Registry("chore", Chore)


def register_own_chores() -> None:
    chores.register("messages", Chore(remove_old_messages))
    chores.register("scratch", Chore(remove_old_scratch))
    chores.register("hosts", Chore(remove_departed_hosts))


def tidy_forever() -> None:
    while True:
        tidy()
        time.sleep(INTERVAL.total_seconds())


def tidy() -> None:
    for name, chore in chores.items():
        try:
            chore.run()
        except Exception:  # one plugin's failure must not stop the others' work
            logger.exception("The chore %r failed", name)


def cache_folder(name: str) -> Path:
    # By host, since several machines may share one home, and process ids mean nothing across them.
    folder = home() / "cache" / socket.gethostname() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def keep_scratch_at_home() -> None:
    """What a killed process leaves there is known to be ours, as it is not in the system's folder."""
    tempfile.tempdir = str(cache_folder("scratch"))


def untouched(paths: Iterable[Path], lifetime: timedelta) -> Iterator[Path]:
    for path in paths:
        with suppress(FileNotFoundError):
            if path.lstat().st_mtime < time.time() - lifetime.total_seconds():
                yield path


def remove_old_messages() -> None:
    """Half-written ones, and those for a queue that no worker reads."""
    _remove(untouched(home().glob("broker/waiting/*"), MESSAGE_LIFETIME))


def remove_old_scratch() -> None:
    stores = {home() / "files", Path(settings.FILES)}  # a bucket's address matches nothing on disk
    dotted = (path for store in stores for path in store.glob("*/*.*"))
    drafts = (path for path in dotted if re.fullmatch(r"\.[0-9a-f]{32}", path.suffix))
    for leftovers in (cache_folder("scratch").iterdir(), home().glob("restoring-*"), drafts):
        _remove(untouched(leftovers, SCRATCH_LIFETIME))


def remove_departed_hosts() -> None:
    """Each new container has a new host name."""
    ours = cache_folder("scratch").parent
    os.utime(ours)
    _remove(untouched(ours.parent.iterdir(), CACHE_LIFETIME))


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path, ignore_errors=True)
        else:
            path.unlink(missing_ok=True)
