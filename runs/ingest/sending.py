"""The sender's half of a mirror: brings the portal's copy of a folder up to date. Free of Django."""

import json
import os
import socket
import time
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from portal.cli.client import Client
from portal.errors import InvalidArgumentError, NetworkError
from portal.files import printable
from portal.limits import MB
from runs.ingest.folders import DiskFolder, Entry, Folder, sendable
from runs.ingest.layouts import Layout, no_runs_in, survey
from runs.ingest.liveness import Liveness, Process
from runs.ingest.tails import Position, checksum_of, still_begins_with, window_before

REQUEST_BYTES = 16 * MB
REQUEST_FILES = 1000
SEARCH_SECONDS = 10
HEARTBEAT_SECONDS = 20
REFUSAL_SECONDS = 60
APPENDED_TO = (".jsonl", ".log")  # any other file may change anywhere, as a database does

Document = dict[str, Any]


@dataclass
class Held:
    """What the portal has of a file."""

    size: int = 0
    checksum: int = 0
    stamp: str = ""
    position: Position | None = None


@dataclass
class Outbox:
    client: Client
    url: str
    parts: list[Document] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    content: bytearray = field(default_factory=bytearray)
    sent: int = 0

    def add(self, part: Document, data: bytes = b"") -> None:
        self.parts.append({**part, "size": len(data)})
        self.content += data
        if len(self.content) >= REQUEST_BYTES or len(self.parts) >= REQUEST_FILES:
            self.flush()

    def remove(self, path: str) -> None:
        self.removed.append(path)
        if len(self.removed) >= REQUEST_FILES:
            self.flush()

    def flush(self) -> None:
        if self.parts or self.removed:
            fields = {"parts": json.dumps(self.parts), "removed": json.dumps(self.removed)}
            self.client.call(
                "POST", self.url, data=fields, files={"content": ("content", bytes(self.content))}
            )
            self.sent += len(self.content)
            self.parts, self.removed, self.content = [], [], bytearray()


class MirroredRun:
    def __init__(self, client: Client, folder: Folder, layout: Layout, source: Document) -> None:
        self.folder, self.layout, self.source = folder, layout, source
        self.problem, self.refused_at = "", 0.0
        self._client = client
        self._held: dict[str, Held] | None = None
        self._token, self._reported_at = "", 0.0
        self._finding: Document | None = None

    @property
    def _url(self) -> str:
        return f"sources/{self.source['run']}/"

    @property
    def settled(self) -> bool:
        """Whether the portal has read all that was sent, and has been told about the process it found."""
        told = not self.source["process"] or self.source["process"] == (self._finding or {}).get("process")
        waiting = self.source["due"] or self.source["replaced"]
        return bool(self.problem or self.source["problem"]) or (told and not waiting)

    def sync(self, *, files: bool) -> Iterator[int]:
        """Yields the bytes that are sent, as they go."""
        # The process is looked for first: if it is gone, the files that follow are its last.
        process = self.source["process"]
        finding = process and {"process": process, "liveness": Process(**process).look()}
        token = self.layout.token(self.folder) if files else self._token
        if changed := token != self._token:
            held, self._held = self._held, None  # after a failure, only the portal knows what it has
            if held is None:
                rows = self._client.rows(f"{self._url}files/")
                held = {row.pop("path"): Held(**row) for row in rows}
            yield from self._send_changes(held)
            self._held = held
        alive = finding and finding["liveness"] == Liveness.RUNNING
        overdue = alive and time.monotonic() - self._reported_at > HEARTBEAT_SECONDS
        if changed or overdue or finding != self._finding:
            self.source = self._client.post(f"{self._url}report/", changed=changed, finding=finding)
            self._token, self._finding, self._reported_at = token, finding, time.monotonic()

    def report_vanished(self) -> None:
        self._client.post(f"{self._url}report/", vanished=True)

    def _send_changes(self, held: dict[str, Held]) -> Iterator[int]:
        outbox = Outbox(self._client, f"{self._url}files/")
        entries = {entry.path: entry for entry in self.layout.listing(self.folder) if sendable(entry.path)}
        for path, entry in entries.items():
            if path not in held or held[path].stamp != entry.stamp:
                try:
                    with self.folder.open(path) as file:
                        held[path] = _send(file, entry, held.get(path, Held()), outbox)
                except OSError as error:
                    outbox.flush()
                    outbox.add({"path": path, "checksum": 0, "problem": error.strerror})
                    held[path] = Held()
                yield outbox.sent
                outbox.sent = 0
        for path in held.keys() - entries.keys():
            outbox.remove(path)
            del held[path]
        outbox.flush()
        for path, cause in self.layout.barriers(self.folder).items():
            if sendable(path):  # the folder goes as a file that cannot be read
                outbox.add({"path": path, "checksum": 0, "problem": cause})
                held[path] = Held()
        outbox.flush()
        yield outbox.sent


def _send(file: IO[bytes], entry: Entry, held: Held, outbox: Outbox) -> Held:
    size = file.seek(0, os.SEEK_END)
    if held.position and entry.path.endswith(APPENDED_TO):
        grown = still_begins_with(file, entry, held.position)
    else:
        grown = held.size <= size and checksum_of(file, held.size) == held.checksum
    offset, checksum = (held.size, held.checksum) if grown else (0, 0)
    file.seek(offset)
    while True:
        data = file.read(min(REQUEST_BYTES, size - offset))
        last = not data or offset + len(data) == size
        checksum = zlib.crc32(data, checksum)
        part = {"path": entry.path, "offset": offset, "checksum": checksum, "modified": entry.modified}
        outbox.add({**part, "stamp": entry.stamp if last else ""}, data)
        offset += len(data)
        if last:
            break
        outbox.flush()
    window = zlib.crc32(window_before(file, offset))
    position = Position(offset, 0, checksum, window, entry.identity, entry.size, entry.modified)
    return Held(offset, checksum, entry.stamp, position)


class Mirror:
    def __init__(
        self, client: Client, path: Path, team: str | None, *, may_be_empty: bool, again: bool = False
    ) -> None:
        formats = client.get("imports/formats/")
        self._client, self._root = client, DiskFolder(path)
        self._layouts = {name: Layout(**entry["layout"]) for name, entry in formats.items()}
        self._search()
        if not (self._found or may_be_empty):
            labels = [entry["label"] for entry in formats.values()]
            raise InvalidArgumentError(" ".join([no_runs_in(printable(str(path)), labels), *self.left_out]))
        self._location, self._team = f"{socket.gethostname()}:{printable(str(path))}", team
        self._url, self._again = "", again
        self.dismissed: dict[str, str] = {}
        """By path, the portal's word on each run that was deleted there."""
        self.runs: dict[str, MirroredRun] = {}

    def _search(self) -> None:
        self._found, self.left_out = survey(self._root, self._layouts)
        self._searched_at = time.monotonic()

    def _source(self, path: str, format_name: str) -> Document | None:
        try:
            source: Document = self._client.post(self._url, path=path, format=format_name)
        except InvalidArgumentError as error:
            if not error.details.get("dismissed"):
                raise
            self.dismissed[path] = str(error)
            self.runs.pop(path, None)
            return None
        return source

    def sync(self, *, files: bool) -> Iterator[int]:
        """One round over all runs, safe to repeat after a failure. Yields the bytes that are sent."""
        if not self._url:
            feed = self._client.post(
                "imports/mirrors/", location=self._location, team=self._team, again=self._again
            )
            self._url = f"imports/{feed['id']}/sources/"
        if files and time.monotonic() - self._searched_at > SEARCH_SECONDS:
            self._search()
        if open_runs := {
            path: run
            for path, run in self.runs.items()
            if not run.settled or run.problem or run.source["problem"]
        }:
            listed = {source["path"]: source for source in self._client.rows(self._url)}  # the latest at each
            for path, run in open_runs.items():  # one that is not listed was first sent from another folder
                run.source = listed.get(path) or self._source(path, run.source["format"]) or run.source
        for path, format_name in list(self._found.items()):
            folder, layout = self._root.below(path), self._layouts[format_name]
            if not layout.marks(folder, folder.children()):
                del self._found[path]
            elif path not in self.runs or self.runs[path].layout != layout:
                source = None if path in self.dismissed else self._source(path, format_name)
                if source:
                    self.runs[path] = MirroredRun(self._client, folder, layout, source)
        for path, run in list(self.runs.items()):
            if path not in self._found:
                with suppress(InvalidArgumentError):  # it has been deleted on the portal too
                    run.report_vanished()
                del self.runs[path]
                continue
            if run.problem and time.monotonic() - run.refused_at < REFUSAL_SECONDS:
                continue
            try:
                yield from run.sync(files=files or bool(run.problem))
                run.problem = ""
            except InvalidArgumentError as error:  # such as a limit, which must not hold up the other runs
                if error.details.get("stale"):  # a request that was given up arrived after all
                    run.source["due"] = True  # so it is asked for again, in case it was replaced
                    raise NetworkError(str(error)) from None
                run.problem, run.refused_at = str(error), time.monotonic()
