"""Start a program, stop it, and follow the CPU time of its whole process tree."""

import contextlib
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import psutil

MEMORY_SECONDS = 3  # reading it walks every page table


@contextlib.contextmanager
def running(command: Sequence[str | Path], **options: Any) -> Iterator[subprocess.Popen[str]]:
    """Run `command` for the length of the block, then stop it as Ctrl-C would."""
    with subprocess.Popen(command, text=True, preexec_fn=_hear_interrupts, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                _interrupt(process)


def _hear_interrupts() -> None:
    # A shell's background job ignores SIGINT, and its children would inherit that.
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def _interrupt(process: subprocess.Popen[str]) -> None:
    family = _family(psutil.Process(process.pid))
    process.send_signal(signal.SIGINT)
    with contextlib.suppress(subprocess.TimeoutExpired):
        process.wait(30)
    for member in family:
        with contextlib.suppress(psutil.NoSuchProcess):
            member.kill()


def _family(root: psutil.Process) -> list[psutil.Process]:
    return [root, *root.children(recursive=True)]


def wait_without_reaping(pid: int) -> None:
    """Wait for a child to end, leaving its CPU time there to be read."""
    while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
        time.sleep(0.1)


def tree_cpu(root: psutil.Process) -> float:
    """User and system seconds of a process, its descendants and all that they have reaped (on Linux).

    A descendant that is orphaned, or whose parent ignores SIGCHLD, drops out of the count.
    """
    seconds = 0.0
    for member in _family(root):
        with contextlib.suppress(psutil.NoSuchProcess):
            times = member.cpu_times()
            seconds += times.user + times.system + times.children_user + times.children_system
    return seconds


def tree_memory(*roots: psutil.Process) -> tuple[float, float]:
    """MB in all, and without mapped files. Shared pages are split between those that share them."""
    total = allocated = 0
    for member in (member for root in roots for member in _family(root)):
        with contextlib.suppress(OSError, IndexError):  # it has ended
            text = Path(f"/proc/{member.pid}/smaps_rollup").read_text()
            total += int(text.split("Pss:")[1].split()[0])
            allocated += int(text.split("Pss_Anon:")[1].split()[0])
    return total / 1024, allocated / 1024


class UsageRecorder:
    """Samples the CPU time of some trees, to be read afterwards for any moment, and their memory."""

    def __init__(self, *pids: int, interval: float = 0.25) -> None:
        self.memory: dict[float, float] = {}
        self.allocated: dict[float, float] = {}
        self._roots = [psutil.Process(pid) for pid in pids]
        self._interval = interval
        self._moments: list[float] = []
        self._seconds: list[float] = []
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._record)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self._done.set()
        self._thread.join()

    def at(self, moment: float) -> float:
        """CPU seconds spent up to `moment`, a Unix time."""
        return float(np.interp(moment, self._moments, self._seconds))

    def _record(self) -> None:
        self._sample()
        while not self._done.wait(self._interval):
            self._sample()
        self._sample()

    def _sample(self) -> None:
        self._seconds.append(sum(map(tree_cpu, self._roots)))
        self._moments.append(now := time.time())
        if now - next(reversed(self.memory), 0) > MEMORY_SECONDS:
            self.memory[now], self.allocated[now] = tree_memory(*self._roots)
