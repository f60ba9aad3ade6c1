"""The faults. Each is over when its function returns, and says what it hit."""

import contextlib
import errno
import os
import signal
import time

import httpx
import psutil

from tests.faults.stacks import UNREADABLE, family, send
from tests.live import eventually

LEASE_SECONDS = 20
SWEEP_SECONDS = 5


def _one(work, rng, name):
    """The one at work, if only one of that name is."""
    programs = eventually(lambda: work.stack.programs(name))
    busy = set()
    with contextlib.suppress(*UNREADABLE):
        busy = {pid for (pid,) in work.stack.rows("SELECT pid FROM portal_lease")}
    working = [each for each in programs if busy & {member.pid for member in family(each)}] or programs
    return working[int(rng.random() * len(working))]


def _kill(name):
    def kill(work, rng):
        """The program's own process, one of its pool, or everything below it with it."""
        how, program = rng.choice(["itself", "a child", "whole"]), _one(work, rng, name)
        with contextlib.suppress(psutil.NoSuchProcess):
            children = program.children() or [program]
            child = children[int(rng.random() * len(children))]
            send({"itself": [program], "a child": [child], "whole": family(program)}[how], signal.SIGKILL)
        return how

    return kill


def kill_supervisor(work, rng):
    unit, whole = rng.choice(["serve", "worker"]), rng.random() < 0.5
    work.stack.kill_units([unit], whole=whole)
    return f"{unit}, {'whole' if whole else 'itself'}"


def freeze_worker(work, rng):
    name = rng.choice(
        ["search worker", "search worker", "evaluate worker", "control worker", "ingest worker"]
    )
    frozen = family(_one(work, rng, name))
    send(frozen, signal.SIGSTOP)
    try:
        time.sleep(LEASE_SECONDS + SWEEP_SECONDS + 2)  # time for another to take over
    finally:
        send(frozen, signal.SIGCONT)
    return name


def restart_broker(work, rng):
    work.stack.restart_broker(rng)


def empty_broker(work, rng):
    for _ in range(20):  # messages wait for only a moment
        work.stack.empty_broker()
        time.sleep(0.05)


def restart_database(work, rng):
    work.stack.restart_database(rng)


def fill_disk(work, rng):
    filler, deadline = work.stack.disk / "filler", time.monotonic() + rng.uniform(2, 5)
    with filler.open("wb") as file:
        while time.monotonic() < deadline:  # taking at once whatever is freed
            disk = os.statvfs(filler)
            try:
                os.posix_fallocate(file.fileno(), filler.stat().st_size, max(1, disk.f_bfree * disk.f_frsize))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
                time.sleep(0.005)
    filler.unlink()
    work.stack.mend()


def repeat_messages(work, rng):
    return f"{work.stack.repeat_messages(SWEEP_SECONDS)} messages, three times each"


def drop_replies(work, rng):
    famou, station = work.famou, work.station
    before = famou.dropped + station.dropped
    station.lose[:], station.is_dropping = ["reply"], True
    famou.drop_replies(1)
    with contextlib.suppress(httpx.TransportError):
        work.launch(rng.choice(["famou", "magnus"]))
    time.sleep(3)
    station.is_dropping = False
    famou.stop_dropping()
    return f"{famou.dropped + station.dropped - before} replies"


# Each with how often it comes in one round.
FAULTS = {
    "kill search worker": (_kill("search worker"), 4),
    "kill evaluate worker": (_kill("evaluate worker"), 4),
    "kill control worker": (_kill("control worker"), 3),
    "kill ingest worker": (_kill("ingest worker"), 2),
    "kill scheduler": (_kill("scheduler"), 2),
    "kill web": (_kill("web"), 2),
    "kill supervisor": (kill_supervisor, 1),
    "freeze worker": (freeze_worker, 1),
    "restart broker": (restart_broker, 2),
    "empty broker": (empty_broker, 2),
    "restart database": (restart_database, 2),
    "fill disk": (fill_disk, 2),
    "repeat messages": (repeat_messages, 1),
    "drop replies": (drop_replies, 2),
}


def impossible_on(stack):
    """The faults that this stack cannot have, and why."""
    reasons = {}
    if not stack.has_broker_server:
        reasons["restart broker"] = "the broker is a folder"
    if not stack.has_small_disk:
        reasons["fill disk"] = "this user may not mount a tmpfs"
    return reasons


def schedule(names, count, rng):
    """Shuffled rounds. A round starts with one of each, so a short schedule has as many kinds as it can."""
    planned = []
    while len(planned) < count:
        extra = [name for name in names for _ in range(FAULTS[name][1] - 1)]
        planned += rng.sample(names, len(names)) + rng.sample(extra, len(extra))
    return planned[:count]
