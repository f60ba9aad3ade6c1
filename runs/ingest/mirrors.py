"""Files that `skerry ingest` sends, kept where any worker can read them."""

import os
import uuid
import zlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from operator import attrgetter
from typing import IO, Annotated

from django.core.files import File
from django.core.files.storage import default_storage
from django.db import transaction
from django.db.models import Count, Max, QuerySet, Sum
from pydantic import AfterValidator, BaseModel, Field, FiniteFloat

from portal import limits
from portal.bulk import insert, slices
from portal.deleting import delete_stored
from portal.errors import InvalidArgumentError
from runs.ingest.folders import sendable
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


def receive(origin: Origin, parts: Sequence[Part], removed: Sequence[str], content: IO[bytes]) -> None:
    """All or nothing. A part that does not continue the file as it is here is refused as `stale`."""
    size = content.seek(0, os.SEEK_END)
    if size != sum(part.size for part in parts):
        raise InvalidArgumentError("The content is not as long as its parts together.")
    # Not among the blobs, which are shared and freed late: a bundle goes as soon as no file needs it.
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
    found: dict[str, MirroredFile] = {}
    for part in slices(paths, 100):
        parents, _, names = map(set, zip(*(path.rpartition("/") for path in part), strict=True))
        rows = origin.files.filter(parent__in=parents, name__in=names)
        found |= {str(row): row for row in rows if str(row) in part}
    return found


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
            row = rows[part.path] = MirroredFile(origin_id=origin.pk, parent=parent, name=name)
            row.identity = uuid.uuid4().hex
            new.append(row)
        if part.size:
            pieces.append((row, row.size, part.size, bundle, content.tell()))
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
    last = MirroredFile.objects.aggregate(last=Max("pk"))["last"] or 0
    names = [field.attname for field in MirroredFile._meta.concrete_fields if not field.primary_key]
    insert(MirroredFile, names, map(attrgetter(*names), new))
    ids = dict(MirroredFile.objects.filter(pk__gt=last).values_list("identity", "pk"))
    placed = [(row.pk or ids[row.identity], *place) for row, *place in pieces]
    insert(Piece, ("file", "offset", "size", "bundle", "start"), placed)


def _touch_folders(origin: Origin, paths: Sequence[str], modified: float | None) -> None:
    changes: dict[str, object] = {"is_folder": True, "identity": uuid.uuid4().hex, "problem": ""}
    changes |= {} if modified is None else {"modified": modified}
    folders = {path[:end] for path in paths for end, letter in enumerate(path) if letter == "/"}
    MirroredFile.objects.bulk_create(
        [
            MirroredFile(origin_id=origin.pk, parent=parent, name=name, **changes)
            for parent, _, name in (folder.rpartition("/") for folder in folders)
        ],
        update_conflicts=True,
        unique_fields=["origin", "parent", "name"],
        update_fields=list(changes),
    )


def files_of(origin: Origin) -> QuerySet[MirroredFile]:
    return origin.files.filter(is_folder=False).order_by("parent", "name")
