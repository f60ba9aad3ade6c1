"""What a plugin implements to read a format of run directory. Import everything for that from here.

    def read(reading: Reading) -> Status:
        for chunk in reading.tail("trials.jsonl", lambda line: as_candidate(parse_json(line))):
            with reading.commit(chunk) as store:
                if chunk.restarted:
                    store.remove_candidates()
                store.put_candidates(line.value for line in chunk.lines)
        return Status(RunState.UNKNOWN)

    readers.register("trials", Reader("Trials", Layout(["trials.jsonl"], ["trials.jsonl"]), read))

`read` is called whenever the watched files or the writer's liveness change, by one worker at a time. It may
be killed between any two commits, and any file may be behind another. The next call must then end with the
same rows as one clean reading. So keep nothing between calls but rows and `Reading.remember`.

- Parse outside `commit`, and write inside it. SQLite has one writer, so a commit should take well under a
  second, which one chunk or batch does. A reading that finds nothing new should commit nothing.
- Let a parser raise on bad content. That file or line is then reported on the run, and the rest is read.
- Tell `Reading.identify` which run this is, so that another at the same path does not overwrite it.
- Keep all that pages show, since the folder may vanish. Fill large tables of your own with `insert`.
- Progress is counted from what is committed. A test calls `runs.ingest.pipeline.import_folder`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from portal.bulk import insert
from portal.plugins import Registry
from runs.ingest.folders import Entry, Folder
from runs.ingest.layouts import Layout
from runs.ingest.liveness import Liveness, Process
from runs.ingest.reading import Batch, Reading
from runs.ingest.store import FoundCall, FoundCandidate, FoundEvaluation, Placed, Store
from runs.ingest.tails import Chunk, Line, parse_json
from runs.models import RunState

__all__ = [
    "Batch",
    "Chunk",
    "Entry",
    "Folder",
    "FoundCall",
    "FoundCandidate",
    "FoundEvaluation",
    "Layout",
    "Line",
    "Liveness",
    "Placed",
    "Process",
    "Reader",
    "Reading",
    "Status",
    "Store",
    "insert",
    "parse_json",
    "readers",
]


@dataclass(frozen=True)
class Status:
    """How the files say that the run stands. It is not applied to a run that a backend looks after."""

    state: RunState
    word: str = ""
    """The format's own word for the state."""
    error: str = ""
    started_at: datetime | None = None
    ended_at: datetime | None = None
    planned: int | None = None


@dataclass(frozen=True)
class Reader:
    """The name that it is registered under becomes the `backend` of the runs that it imports."""

    label: str
    layout: Layout
    read: Callable[[Reading], Status]


readers = Registry("run format", Reader)


def layouts() -> dict[str, Layout]:
    return {name: reader.layout for name, reader in readers.items()}
