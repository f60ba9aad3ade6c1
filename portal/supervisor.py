"""Keeps a set of forked processes running, and leaves none of them behind."""

import contextlib
import gc
import logging
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Callable, Mapping
from functools import cache
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path

import psutil
from django.db import Error as DatabaseError
from django.db import connections

from portal import leases, leaving, workers
from portal.celery import Queue, nudge

logger = logging.getLogger(__name__)

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
GRACE_SECONDS = 1.5  # all work is safe to repeat, so there is little to wait for


def supervise(
    programs: Mapping[str, Callable[[], None]], *, started: Callable[[], None], grace: float = GRACE_SECONDS
) -> None:
    """Run each program in a process, restarting any that ends, until a signal says to stop.

    They then have `grace` seconds to finish what they hold, or until a second signal.
    """
    stopping: list[int] = []
    for number in STOP_SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # respect nohup
            signal.signal(number, lambda received, frame: stopping.append(received))
    gc.freeze()  # lets the children share the memory of everything imported so far
    children: dict[str, BaseProcess] = {}
    try:
        for name, program in programs.items():
            children[name] = _fork(name, program)
        started()
        while not stopping:
            wait([child.sentinel for child in children.values()], timeout=0.25)
            for name, child in children.items():
                if not stopping and child.exitcode is not None:
                    logger.error("The %s process ended with status %s; restarting it", name, child.exitcode)
                    _signal_group(child, signal.SIGKILL)
                    time.sleep(1)
                    children[name] = _fork(name, programs[name])
    finally:
        leaving.announce()
        deadline = time.monotonic() + grace
        _stop(list(children.values()), may_wait=lambda: time.monotonic() < deadline and len(stopping) < 2)
        _hand_over()


def free_what_the_dead_held(**_: object) -> None:
    """Whenever a process is started, since it may be in place of one that died. Leaves no connection open."""
    with contextlib.suppress(DatabaseError):  # the leases expire by themselves
        leases.drop_orphans()
    connections.close_all()


def _fork(name: str, program: Callable[[], None]) -> BaseProcess:
    free_what_the_dead_held()
    context = multiprocessing.get_context("fork")
    child = context.Process(target=_run_child, args=[program, *_lifeline()], name=name)
    child.start()
    return child


@cache
def _lifeline() -> tuple[Connection, Connection]:
    """A pipe whose writing end only the supervisor holds, so that its children hear it die."""
    return multiprocessing.Pipe(duplex=False)


def _run_child(program: Callable[[], None], lifeline: Connection, supervisors_end: Connection) -> None:
    supervisors_end.close()
    os.setsid()  # Ctrl-C reaches the supervisor alone
    with contextlib.suppress(OSError):  # Linux shows the name in `top` and `ps -e`
        Path("/proc/self/comm").write_text(multiprocessing.current_process().name)
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    threading.Thread(target=_die_with_supervisor, args=[lifeline], daemon=True).start()
    program()


def _die_with_supervisor(lifeline: Connection) -> None:
    wait([lifeline])
    os.killpg(0, signal.SIGKILL)


def _stop(children: list[BaseProcess], *, may_wait: Callable[[], bool]) -> None:
    descendants = psutil.Process().children(recursive=True)
    for child in children:
        child.terminate()
    for child in children:
        while child.is_alive() and may_wait():
            child.join(0.05)
        _signal_group(child, signal.SIGKILL)
        child.kill()
        child.join()
    # Sandboxes have groups of their own. They clear up and leave once their worker is gone.
    for straggler in psutil.wait_procs(descendants, timeout=GRACE_SECONDS)[1]:
        with contextlib.suppress(psutil.NoSuchProcess):
            straggler.kill()


def _hand_over() -> None:
    """Let other machines take what was cut short now, and not when its leases expire."""
    with contextlib.suppress(DatabaseError):
        leases.drop_orphans()
        if workers.live().exists():
            nudge(Queue.CONTROL, "portal.sweep")


def _signal_group(child: BaseProcess, number: int) -> None:
    assert child.pid
    with contextlib.suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
        os.killpg(child.pid, number)
