"""Reading the files that `skerry ingest` sent."""

import errno
import io
import os
import weakref
from contextlib import ExitStack
from typing import IO, Any, NamedTuple

from django.core.files.storage import default_storage
from django.db import connection

from portal import limits
from runs.ingest.folders import Entry, Folder, missing, sendable
from runs.ingest.models import MirroredFile, Origin, Piece

# Written out, since a run can have a folder for each candidate, and the ORM costs ten times the query.
_FILES = f"""
    SELECT name, file.id, is_folder, file.size, modified, identity, problem, piece.size, bundle, start
    FROM {MirroredFile._meta.db_table} file
    LEFT JOIN {Piece._meta.db_table} piece ON piece.file_id = file.id AND piece."offset" = 0
    WHERE origin_id = %s AND parent = %s
"""


class _File(NamedTuple):
    """With its first piece, which for most files is the only one."""

    id: int
    is_folder: bool
    size: int
    modified: float
    identity: str
    problem: str
    first_size: int
    bundle: str
    start: int


class MirrorFolder(Folder):
    def __init__(self, origin: Origin) -> None:
        self._origin_id = origin.pk
        self._listed: dict[str, dict[str, _File]] = {}
        self._bundles = _Bundles()

    def _select(self, query: str, *values: str) -> dict[str, _File]:
        with connection.cursor() as cursor:
            cursor.execute(query, [self._origin_id, *values])
            return {name: _File(*facts) for name, *facts in cursor.fetchall()}

    def children(self, path: str = "") -> dict[str, bool]:
        self._listed[path] = self._select(_FILES, path)
        return {name: file.is_folder for name, file in self._listed[path].items()}

    def _find(self, path: str) -> _File | None:
        parent, _, name = path.rpartition("/")
        if parent in self._listed:
            return self._listed[parent].get(name)
        return self._select(f"{_FILES} AND name = %s", parent, name).get(name) if sendable(path) else None

    def stat(self, path: str) -> Entry | None:
        if not (file := self._find(path)):
            return None
        stamp = f"{file.identity}:{file.size}:{file.modified}"
        return Entry(path, file.size, file.modified, stamp, file.identity)

    def open(self, path: str) -> IO[bytes]:
        if not (file := self._find(path)):
            raise missing()
        if file.problem:
            raise OSError(errno.EIO, file.problem)
        return io.BufferedReader(_Pieces(file, self._bundles), min(file.size + 1, limits.MB))

    def barrier(self, path: str) -> str:
        return file.problem if (file := self._find(path)) else ""


class _Bundles:
    """Keeps the last one open: it holds up to a thousand neighbours, and S3 fetches it whole to open it."""

    _file: IO[bytes]

    def __init__(self) -> None:
        self._name, self._opened = "", ExitStack()
        weakref.finalize(self, self._opened.close)

    def read(self, name: str, start: int, size: int) -> bytes:
        if name != self._name:
            self._name = ""
            self._opened.close()
            self._file, self._name = self._opened.enter_context(default_storage.open(name)), name
        self._file.seek(start)
        return self._file.read(size)


class _Pieces(io.RawIOBase):
    def __init__(self, file: _File, bundles: _Bundles) -> None:
        self._file, self._bundles, self._position = file, bundles, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        file = self._file
        if self._position >= file.size:
            return 0
        offset, size, bundle, start = 0, file.first_size, file.bundle, file.start
        try:
            if self._position >= size:
                pieces = Piece.objects.filter(file=file.id).values_list("offset", "size", "bundle", "start")
                offset, size, bundle, start = pieces.filter(offset__lte=self._position).latest("offset")
            within = self._position - offset
            data = self._bundles.read(bundle, start + within, min(len(buffer), size - within))
        except (Piece.DoesNotExist, FileNotFoundError):
            raise OSError(errno.ESTALE, "it was replaced while it was being read") from None
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
