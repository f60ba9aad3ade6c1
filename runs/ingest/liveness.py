"""Whether the process that writes a run still exists. Free of Django: `skerry ingest` asks it too."""

import socket
from dataclasses import dataclass
from enum import StrEnum

import psutil

CLOCK_SLACK_SECONDS = 1


class Liveness(StrEnum):
    RUNNING = "running"
    GONE = "gone"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Process:
    host: str
    pid: int
    seen_at: float
    """When it is known to have existed, in seconds since 1970. One that began later has reused its id."""

    def look(self) -> Liveness:
        """As seen from this machine."""
        if self.host != socket.gethostname():
            return Liveness.UNKNOWN
        try:
            process = psutil.Process(self.pid)
            same = process.create_time() <= self.seen_at + CLOCK_SLACK_SECONDS
            return Liveness.RUNNING if same and process.status() != psutil.STATUS_ZOMBIE else Liveness.GONE
        except (psutil.NoSuchProcess, ValueError, OverflowError):
            return Liveness.GONE
        except psutil.AccessDenied:
            return Liveness.UNKNOWN
