"""Files that `skerry ingest` sends, kept where any worker can read them."""

import errno
import io
import os
import uuid
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import PurePosixPath
from typing import IO, Annotated, Any

from django.core.files import File
from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import Count, QuerySet, Sum
from pydantic import AfterValidator, BaseModel, Field, FiniteFloat

from portal import limits
from portal.bulk import slices
from portal.deleting import delete_stored
from portal.errors import InvalidArgumentError
from runs.ingest.folders import Entry, Folder, missing, sendable
from runs.ingest.layouts import check_size
from runs.ingest.models import MirroredFile, Origin, Piece


def _checked(path: str) -> str:
    if not sendable(path):
        raise ValueError("a path must be relative, plain and at most 1,024 bytes long")
    return path


Size = Annotated[int, Field(ge=0, lt=2**53)]
FilePath = Annotated[str, AfterValidator(_checked)]


class Part(BaseModel, extra="forbid"):
    """The next `size` bytes of a request's content. They extend the file, or at offset 0 replace it."""

    path: FilePath
    offset: Size = 0
    size: Size
    checksum: Size
    modified: FiniteFloat = 0
    stamp: str = Field("", max_length=200, pattern="^[ -~]*$")
    problem: str = Field("", max_length=500)


class MirrorFolder(Folder):
    def __init__(self, origin: Origin) -> None:
        self._files = origin.files
        self._listed: dict[str, dict[str, MirroredFile]] = {}

    def children(self, path: str = "") -> dict[str, bool]:
        self._listed[path] = {row.name: row for row in self._files.filter(parent=path)}
        return {name: row.is_folder for name, row in self._listed[path].items()}

    def _find(self, path: str) -> MirroredFile | None:
        parent, _, name = path.rpartition("/")
        if parent in self._listed:
            return self._listed[parent].get(name)
        return self._files.filter(parent=parent, name=name).first() if sendable(path) else None

    def stat(self, path: str) -> Entry | None:
        if not (row := self._find(path)):
            return None
        return Entry(path, row.size, row.modified, f"{row.identity}:{row.size}:{row.modified}", row.identity)

    def open(self, path: str) -> IO[bytes]:
        if not (row := self._find(path)):
            raise missing()
        if row.problem:
            raise OSError(errno.EIO, row.problem)
        return io.BufferedReader(_Pieces(row), min(row.size + 1, limits.MB))

    def barrier(self, path: str) -> str:
        return row.problem if (row := self._find(path)) else ""


class _Pieces(io.RawIOBase):
    def __init__(self, file: MirroredFile) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._file.size:
            return 0
        piece = self._file.pieces.filter(offset__lte=self._position).order_by("-offset").first()
        if not piece:
            raise OSError(errno.ESTALE, "it was replaced while it was being read")
        within = self._position - piece.offset
        with default_storage.open(piece.bundle) as bundle:
            bundle.seek(piece.start + within)
            data = bundle.read(min(len(buffer), piece.size - within))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


def receive(origin: Origin, parts: Sequence[Part], removed: Sequence[str], content: IO[bytes]) -> None:
    """All or nothing. A part that does not continue the file as it is here is refused as `stale`."""
    size = content.seek(0, os.SEEK_END)
    if size != sum(part.size for part in parts):
        raise InvalidArgumentError("The content is not as long as its parts together.")
    # Not among the blobs, which are shared and so kept for good: a bundle goes once no file needs it.
    bundle = default_storage.save(f"mirrors/{uuid.uuid4().hex}", File(content)) if size else ""
    obsolete = {bundle}
    try:
        content.seek(0)
        with transaction.atomic():
            if Origin.objects.select_for_update().get(pk=origin.pk).replaced:
                raise InvalidArgumentError("Another run has taken this one's place.", stale=True)
            rows = _rows_at(origin, [*removed, *(part.path for part in parts)])
            replaced = [path for path in removed if path in rows and not rows[path].is_folder]
            replaced += [part.path for part in parts if not part.offset]
            obsolete |= _delete([rows.pop(path).pk for path in replaced if path in rows])
            _extend(origin, rows, parts, content, bundle)
            _touch_folders(origin, replaced, max((part.modified for part in parts), default=None))
            held = origin.files.filter(is_folder=False).aggregate(count=Count("pk"), size=Sum("size"))
            check_size(held["count"], held["size"] or 0)
    finally:
        for name in obsolete - {""}:
            if not Piece.objects.filter(bundle=name).exists():
                with suppress(OSError):
                    delete_stored(name)


def _rows_at(origin: Origin, paths: Iterable[str]) -> dict[str, MirroredFile]:
    by_parent: dict[str, list[str]] = {}
    for parent, _, name in (path.rpartition("/") for path in paths):
        by_parent.setdefault(parent, []).append(name)
    return {
        str(row): row
        for parent, names in by_parent.items()
        for part in slices(names)
        for row in origin.files.filter(parent=parent, name__in=part)
    }


def _delete(ids: list[int]) -> set[str]:
    bundles: set[str] = set()
    for part in slices(ids):
        bundles.update(Piece.objects.filter(file__in=part).values_list("bundle", flat=True))
        MirroredFile.objects.filter(pk__in=part).delete()
    return bundles


def _extend(
    origin: Origin, rows: dict[str, MirroredFile], parts: Sequence[Part], content: IO[bytes], bundle: str
) -> None:
    pieces, new = [], []
    for part in parts:
        parent, _, name = part.path.rpartition("/")
        if not (row := rows.get(part.path)):
            row = rows[part.path] = MirroredFile(origin=origin, parent=parent, name=name)
            row.identity = uuid.uuid4().hex
            new.append(row)
        if part.size:
            pieces.append(
                Piece(file=row, offset=row.size, size=part.size, bundle=bundle, start=content.tell())
            )
        for done in range(0, part.size, limits.MB):
            row.checksum = zlib.crc32(content.read(min(limits.MB, part.size - done)), row.checksum)
        if row.is_folder or (row.size, row.checksum) != (part.offset, part.checksum):
            raise InvalidArgumentError(
                f"This does not continue {part.path} as the portal has it.", stale=True
            )
        row.size += part.size
        row.modified, row.stamp, row.problem = part.modified, part.stamp, part.problem
        if row.pk:
            row.save()
    MirroredFile.objects.bulk_create(new)
    Piece.objects.bulk_create(pieces)


def _touch_folders(origin: Origin, paths: Sequence[str], modified: float | None) -> None:
    changes = {
        "identity": uuid.uuid4().hex,
        "problem": "",
        **({} if modified is None else {"modified": modified}),
    }
    for folder in {str(folder) for path in paths for folder in PurePosixPath(path).parents} - {"."}:
        parent, _, name = folder.rpartition("/")
        origin.files.update_or_create(parent=parent, name=name, defaults={"is_folder": True, **changes})


def files_of(origin: Origin) -> QuerySet[MirroredFile]:
    return origin.files.filter(is_folder=False).order_by("parent", "name")
