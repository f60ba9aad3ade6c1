"""A throw-away installation on either stack: its settings, and the servers that run for it."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tests.servers import PostgreSQL, Redis

STACKS = {"embedded": "SQLite", "shared": "PostgreSQL and Redis"}
FOREIGN = ("SKERRY_", "OPENAI_", "FAMOU_", "MAGNUS_", "DATABASE_URL", "REDIS_URL", "PYTHONDONTWRITEBYTECODE")


@dataclass(frozen=True)
class Installation:
    folder: Path
    environment: dict[str, str]
    server_pids: list[int]


@contextlib.contextmanager
def installation(stack: str, **variables: str) -> Iterator[Installation]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith(FOREIGN)}
    with contextlib.ExitStack() as undo:
        folder = Path(undo.enter_context(tempfile.TemporaryDirectory(prefix="skerry-benchmark-")))
        environment |= {"SKERRY_HOME": str(folder / "home"), **variables}
        pids = []
        if stack == "shared":
            folder.chmod(0o711)  # PostgreSQL may run as another user
            database = undo.enter_context(PostgreSQL(folder / "postgres", folder / "postgres.log"))
            broker = undo.enter_context(Redis(folder / "redis.log"))
            environment |= {"DATABASE_URL": database.url, "REDIS_URL": broker.url}
            pids = [database.process.pid, broker.process.pid]
        yield Installation(folder, environment, pids)
