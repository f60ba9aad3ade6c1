"""The portal that serves this machine's SKERRY_HOME: finding it, announcing it, starting it."""

import fcntl
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass

from portal.errors import NetworkError
from portal.home import home

DEFAULT_PORT = 8420


@dataclass(frozen=True)
class Serving:
    url: str
    pid: int


def serving() -> Serving | None:
    try:
        with (home() / "portal.json").open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return Serving(**json.load(file))
    except FileNotFoundError:
        pass
    return None


def usual_url() -> str:
    """Where the portal is, or will be when it is next started in the background."""
    portal = serving()
    return portal.url if portal else f"http://127.0.0.1:{DEFAULT_PORT}"


@contextmanager
def announced(url: str) -> Iterator[None]:
    """The kernel drops the lock when the portal dies, so a token is never sent to its old port."""
    draft = home() / "portal.json.draft"
    with draft.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        json.dump(asdict(Serving(url, os.getpid())), file)
        file.flush()
        draft.replace(home() / "portal.json")
        yield


def start_detached() -> tuple[Serving, bool]:
    """The running portal, and whether this call had to start it."""
    from filelock import FileLock

    with FileLock(home() / "start.lock"):
        if portal := serving():
            return portal, False
        log_path = home() / "portal.log"
        with log_path.open("ab") as log:
            logged_before = log.tell()
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "portal.cli.main", "serve", "--detached"],
                env={**_without_keys(), "SKERRY_HOME": str(home())},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=home(),
                start_new_session=True,
            )
        while not (portal := serving()):
            if process.poll() is not None:
                reason = log_path.read_bytes()[logged_before:][-2000:].decode(errors="replace")
                raise NetworkError(f"The portal did not start: {reason.strip()}")
            time.sleep(0.05)
        return portal, True


def _without_keys() -> dict[str, str]:
    from portal.boot import VENDOR_VARIABLES

    return {name: value for name, value in os.environ.items() if not name.startswith(VENDOR_VARIABLES)}
