"""What an evaluator's import left in the warm process, and whether forks of it can use that. Linux only."""

import contextlib
import stat
from collections.abc import Collection
from pathlib import Path

import psutil

_HARMLESS_THREADS = (b"jemalloc_bg_thd\n",)  # pyarrow, and so pandas, starts one


class UnforkableError(Exception):
    """Forks would lack the thing named, or would pass it on changed from one candidate to the next."""


def held_files(pid: int, own_descriptors: Collection[int | None]) -> set[int]:
    """The inodes that the process has open or mapped. Raises if it holds more than files."""
    process, inodes = Path(f"/proc/{pid}"), set()
    if psutil.Process(pid).children():
        raise UnforkableError("a process")
    for thread in (process / "task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
            if thread.name != str(pid) and (thread / "comm").read_bytes() not in _HARMLESS_THREADS:
                raise UnforkableError("a thread")
    for mapping in (process / "maps").read_bytes().splitlines():
        _, rights, _, _, inode, *_ = mapping.split()
        if b"w" in rights and b"s" in rights:
            raise UnforkableError("shared memory")
        inodes.add(int(inode))
    for descriptor in (process / "fd").iterdir():
        if int(descriptor.name) not in own_descriptors:
            found = descriptor.stat()
            if not (found.st_nlink and stat.S_IFMT(found.st_mode) in (stat.S_IFREG, stat.S_IFCHR)):
                raise UnforkableError("a pipe, socket or nameless file")
            inodes.add(found.st_ino)
    return inodes
