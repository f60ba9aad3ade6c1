"""Celery's pool of processes, made to outlive any one of them.

An idle process waits for its next task holding a semaphore. Killed there, it would leave the rest waiting
for ever.
"""

import fcntl
import tempfile
from typing import Any

from celery.concurrency import prefork


class _MortalLock:
    """Shared by forks, and freed by the kernel when the one that holds it dies."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lasts as long as the pool)

    def acquire(self) -> None:
        fcntl.lockf(self._file, fcntl.LOCK_EX)

    __enter__ = acquire

    def __exit__(self, *exception: object) -> None:
        fcntl.lockf(self._file, fcntl.LOCK_UN)


_Stock: Any = prefork.TaskPool.BlockingPool


class _Pool(_Stock):  # type: ignore[misc]
    def _setup_queues(self) -> None:
        super()._setup_queues()
        self._inqueue._rlock, self._outqueue._wlock = _MortalLock(), _MortalLock()


class ProcessPool(prefork.TaskPool):
    BlockingPool = _Pool
