"""One pass of a reader over a run's folder: what is new in it, and the commits that record it as read."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from django.db import transaction
from django.db.models import F

from portal import leases
from portal.bulk import insert, slices
from portal.errors import InvalidArgumentError
from portal.models import Lease
from portal.text import shorten, storable
from runs.ingest import tails
from runs.ingest.folders import Entry, Folder
from runs.ingest.liveness import Liveness, Process
from runs.ingest.models import Cursor, Damage, Origin
from runs.ingest.store import Store
from runs.ingest.tails import UNREADABLE, Chunk, Position, explain, parse_json
from runs.recorder import recording

T = TypeVar("T")

BATCH_FILES = 400
BATCH_BYTES = 2 * tails.BLOCK
_NOTES, _TAILS, _FOLDERS, _MARKS = ":notes", ":tails", ":folders", ":marks"  # any other scope is a pattern


class ReplacedError(Exception):
    """The folder now holds another run."""


@dataclass
class Batch(Generic[T]):
    """Some of the files that match a pattern and differ from when they were last committed."""

    pattern: str
    files: list[tuple[Entry, T]] = field(default_factory=list)
    """With what the parser made of each. Damaged ones are not here."""
    removed: list[str] = field(default_factory=list)
    """Paths that were read before, and are gone."""
    stamps: dict[str, str] = field(default_factory=dict)
    damage: dict[str, str] = field(default_factory=dict)
    """By path. Drop what an earlier, sound version gave, since a clean reading would not have it."""
    size: int = 0
    folder_stamp: str = ""


class Reading:
    def __init__(
        self,
        run_id: int,
        folder: Folder,
        lease: Lease,
        look: Callable[[Process], Liveness] = lambda process: Liveness.UNKNOWN,
    ) -> None:
        self.run_id, self.folder = run_id, folder
        self.process: Process | None = None
        self.alive = Liveness.UNKNOWN
        self._lease, self._look = lease, look

    def identify(self, marks: Collection[str]) -> None:
        """Call it before writing, with what only this run's files hold, such as the id of its seed.

        If earlier readings saw none of the marks, this one ends, and the folder is read as a new run.
        """
        seen = self._load_many(_MARKS, marks)
        if marks and not seen and self._cursors(_MARKS).exists():
            raise ReplacedError
        if new := {mark: True for mark in marks if mark not in seen}:
            with self.commit():
                self._save(_MARKS, new)

    def tail(self, path: str, parse: Callable[[bytes], T] = parse_json) -> Iterator[Chunk[T]]:
        """The lines added since the last committed chunk. A last line with no line break waits.

        Commit the chunks in order. A file that is missing yields nothing, and what came from it stays.
        """
        if not (entry := self.folder.stat(path)):
            return
        try:
            with self.folder.open(path) as file:
                yield from tails.follow(file, entry, Position(*self._load(_TAILS, path) or ()), parse)
        except (OSError, InvalidArgumentError) as error:
            self.flag(path, explain(error))
        else:
            self.flag(path, "")

    def changed(
        self,
        pattern: str,
        parse: Callable[[bytes], T] = parse_json,
        *,
        never_rewritten: bool = False,
        among: list[Entry] | None = None,
        without: Collection[str] = (),
    ) -> Iterator[Batch[T]]:
        """The files that are new or may have changed since they were committed, in `Folder.glob`'s order.

        A file can come again with the same content. `never_rewritten` is for the files of one folder that
        are only ever renamed into or out of it: while the folder stands still, they are not looked at.
        `among` spares a reader that knows which few files can be new the listing of them all.
        Files with a name in `without` count as absent.
        """
        folder = self.folder.stat(pattern.rpartition("/")[0]) if never_rewritten and among is None else None
        if folder and folder.stamp == self._load(_FOLDERS, pattern):
            return
        listed = self.folder.glob(pattern) if among is None else among
        entries = {storable(it.path): it for it in listed if it.name not in without}
        cursors = self._cursors(pattern).values_list("key", "value")
        seen = dict(cursors if among is None else cursors.filter(key__in=entries))
        batch: Batch[T] = Batch(pattern, removed=sorted(seen.keys() - entries.keys()))
        for path, entry in entries.items():
            if seen.get(path) == entry.stamp:
                continue
            if len(batch.stamps) >= BATCH_FILES or batch.size >= BATCH_BYTES:
                yield batch
                batch = Batch(pattern)
            batch.stamps[path] = entry.stamp
            batch.size += entry.size
            try:
                batch.files.append((entry, parse(self.folder.read(entry.path))))
            except UNREADABLE as error:
                batch.damage[path] = explain(error)
                if isinstance(error, OSError):  # which may pass, so it is tried again
                    batch.stamps[path], folder = "", None
        batch.folder_stamp = folder.stamp if folder else ""
        if batch.stamps or batch.removed or folder:
            yield batch

    def load(self, path: str, parse: Callable[[bytes], T] = parse_json) -> T | None:
        """A small file as it is now, changed or not. None if it is missing, or damaged, which is reported."""
        value, problem = None, ""
        try:
            value = parse(self.folder.read(path))
        except FileNotFoundError:
            pass
        except UNREADABLE as error:
            problem = explain(error)
        self.flag(path, problem)
        return value

    def flag(self, path: str, problem: str) -> None:
        """`report` on a whole file, in a commit of its own if it is news."""
        reported = self._damage(path).filter(line=0).values_list("message", flat=True).first()
        if (reported or "") != _message(problem):
            with self.commit():
                self.report(path, problem)

    def flag_folders(self, causes: Mapping[str, str]) -> None:
        """Report the subfolders that cannot be entered, and no others."""
        found = [(f"{path}/", 0, f"This cannot be read: {cause}.") for path, cause in causes.items()]
        reported = Damage.objects.filter(run=self.run_id, path__endswith="/")
        if set(reported.values_list("path", "line", "message")) != set(found):
            with self.commit():
                reported.delete()
                self._add_damage(found)

    def start_over(self) -> None:
        """Drop the candidates, calls and log, and have every file come again."""
        with self.commit() as store:
            store.remove_candidates()
            store.remove_calls()
            store.run.events.all().delete()
            store.run.damage.exclude(path__endswith="/").delete()
            Cursor.objects.filter(run=self.run_id).exclude(scope=_MARKS).delete()

    @contextmanager
    def commit(self, *consumed: Chunk[Any] | Batch[Any]) -> Iterator[Store]:
        """A transaction in which rows are written and their source is marked as read: both, or neither.

        It raises LeaseLostError if another worker has taken over. Open pages are redrawn after it.
        """
        with transaction.atomic():
            leases.check(self._lease)
            with recording(self.run_id) as recorder:
                size = sum(self._pass(it) if isinstance(it, Chunk) else self._mark(it) for it in consumed)
                yield Store(recorder.run)
                if size:
                    Origin.objects.filter(pk=self.run_id).update(bytes_read=F("bytes_read") + size)

    def recall(self, key: str, default: Any = None) -> Any:
        value = self._load(_NOTES, key)
        return default if value is None else value

    def remember(self, key: str, value: Any) -> None:
        """Keep a JSON value for later readings. Call it inside `commit`."""
        self._save(_NOTES, {key: value})

    def recall_many(self, keys: Iterable[str]) -> dict[str, Any]:
        return self._load_many(_NOTES, keys)

    def remember_many(self, values: dict[str, Any]) -> None:
        self._save(_NOTES, values)

    def rewind(self, source: str) -> None:
        """Have a tailed path, or a pattern, come again from its start. Call it inside `commit`."""
        self._cursors(source).delete()
        for scope in (_TAILS, _FOLDERS):
            self._cursors(scope).filter(key=source).delete()

    def report(self, path: str, message: str, line: int = 0) -> None:
        """Report damage that no parser saw; an empty message withdraws it. Call it inside `commit`.

        The report goes when that file or line is read again.
        """
        self._damage(path).filter(line=line).delete()
        self._add_damage([(path, line, message)] if message else [])

    def liveness(self, process: Process) -> Liveness:
        """Whether the run's writer exists, as seen from the machine that has the folder.

        Ask at every reading while it matters: the run is then read again when the answer changes.
        """
        self.process, self.alive = process, self._look(process)
        return self.alive

    def _pass(self, chunk: Chunk[Any]) -> int:
        self._save(_TAILS, {chunk.path: list(chunk.end)})
        self._damage(chunk.path).exclude(line__range=(1, chunk.start.line)).delete()
        self._damage(chunk.path).filter(line=min(chunk.damage, default=0)).delete()  # a line that was skipped
        self._add_damage([(chunk.path, line, message) for line, message in chunk.damage.items()])
        return len(chunk.data)

    def _mark(self, batch: Batch[Any]) -> int:
        for part in slices(batch.removed):
            self._cursors(batch.pattern).filter(key__in=part).delete()
        for part in slices([*batch.removed, *batch.stamps]):
            Damage.objects.filter(run=self.run_id, path__in=part).delete()
        self._save(batch.pattern, batch.stamps)
        if batch.folder_stamp:
            self._save(_FOLDERS, {batch.pattern: batch.folder_stamp})
        self._add_damage([(path, 0, message) for path, message in batch.damage.items()])
        return batch.size

    def _cursors(self, scope: str) -> Any:
        return Cursor.objects.filter(run=self.run_id, scope=scope)

    def _load(self, scope: str, key: str) -> Any:
        return self._cursors(scope).filter(key=key).values_list("value", flat=True).first()

    def _load_many(self, scope: str, keys: Iterable[str]) -> dict[str, Any]:
        rows = self._cursors(scope).values_list("key", "value")
        return {key: value for part in slices(keys) for key, value in rows.filter(key__in=part)}

    def _save(self, scope: str, values: dict[str, Any]) -> None:
        assert transaction.get_connection().in_atomic_block, "call this inside Reading.commit"
        for part in slices(values):
            self._cursors(scope).filter(key__in=part).delete()
        insert(Cursor, ("run", "scope", "key", "value"), [(self.run_id, scope, *it) for it in values.items()])

    def _damage(self, path: str) -> Any:
        return Damage.objects.filter(run=self.run_id, path=path)

    def _add_damage(self, found: list[tuple[str, int, str]]) -> None:
        rows = [(self.run_id, path, line, _message(text)) for path, line, text in found]
        insert(Damage, ("run", "path", "line", "message"), rows)


def _message(text: str) -> str:
    return str(storable(shorten(text, 500)))
