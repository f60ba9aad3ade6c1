"""Measure and end the processes below the supervisor."""

import contextlib
import os
import signal
import time

import psutil

from portal.limits import MB

_MAX_THREADS = 4096


class Descendants:
    def __init__(self, memory_mb: int, processes: int) -> None:
        self.too_much_memory = f"The evaluation used more than its {memory_mb:,} MB of memory."
        self._memory = memory_mb * MB
        self._processes = processes
        self._self = psutil.Process()
        self._seen: set[psutil.Process] = set()  # on macOS an orphan is no longer a descendant

    def breach(self) -> str:
        """The limit that is exceeded now, if any."""
        alive = self._alive()
        if len(alive) - 1 > self._processes:  # the warm process is ours
            return f"The evaluation started more than its {self._processes} processes."
        resident = threads = 0
        for process in alive:
            with contextlib.suppress(psutil.Error):
                resident += process.memory_info().rss
                threads += process.num_threads()
        if threads > _MAX_THREADS:
            return f"The evaluation started more than {_MAX_THREADS:,} threads."
        # Forks share pages, so the cheap sum overstates: it only says when to measure properly.
        if resident > self._memory and sum(map(_share_of_memory, alive)) > self._memory:
            return self.too_much_memory
        return ""

    def end(self, sparing: int | None = None) -> None:
        spared_groups = {os.getpgrp(), sparing}
        while doomed := [process for process in self._alive() if process.pid != sparing]:
            for process in doomed:
                with contextlib.suppress(psutil.Error, OSError):
                    # A whole group dies at once, which a fork bomb cannot outrun.
                    if process.is_running() and (group := os.getpgid(process.pid)) not in spared_groups:
                        os.killpg(group, signal.SIGKILL)
                    process.kill()
            time.sleep(0.001)

    def _alive(self) -> list[psutil.Process]:
        self._seen = {p for p in self._seen.union(self._self.children(recursive=True)) if _is_alive(p)}
        return list(self._seen)


def _is_alive(process: psutil.Process) -> bool:
    try:
        # A process whose main thread has left looks like a zombie while its other threads run.
        return process.is_running() and (
            process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
        )
    except psutil.Error:
        return False


def _share_of_memory(process: psutil.Process) -> int:
    with contextlib.suppress(psutil.Error):
        try:
            memory = process.memory_full_info()
        except psutil.AccessDenied:
            return process.memory_info().rss
        return getattr(memory, "pss", memory.uss)
    return 0
