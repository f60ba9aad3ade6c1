"""Clearing the sandboxes of dead workers, and the environments that no evaluator has used for long."""

import os
from contextlib import suppress
from pathlib import Path

import psutil
from filelock import FileLock, Timeout

from fleet.sandbox.workspace import remove
from portal.housekeeping import CACHE_LIFETIME, cache_folder, untouched


def remove_abandoned_slots() -> None:
    slots = cache_folder("slots")
    for place in slots.iterdir():
        if not psutil.pid_exists(int(place.name.partition("-")[0])):
            with suppress(OSError):  # its sandbox, or another worker, is clearing it too
                remove(place)
    for link in Path("/tmp").glob("skerry-*"):  # short names for slots' scratch folders
        with suppress(OSError):
            if (target := link.readlink()).is_relative_to(slots) and not target.parent.exists():
                link.unlink()


def remove_unused_environments() -> None:
    """Taking one up touches its folder. A sandbox may then stay warm for longer than any lifetime."""
    cache = cache_folder("environments")
    for process in psutil.process_iter(["cmdline"]):
        if (program := Path((process.info["cmdline"] or [""])[0])).parent.parent.parent == cache:
            os.utime(program.parent.parent)
    for folder in filter(Path.is_dir, untouched(cache.iterdir(), CACHE_LIFETIME)):
        with suppress(Timeout), FileLock(folder.with_suffix(".lock"), timeout=0):  # unless it is being built
            (folder / "finished").unlink(missing_ok=True)
            remove(folder)
