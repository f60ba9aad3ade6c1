"""Takes a folder to rows: the one path that every way of importing ends in."""

import re
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path, PurePosixPath
from typing import IO

from django.db import transaction
from django.db.models import F
from django.utils import timezone

from portal import leases, limits
from portal.archives import archive_tree
from portal.errors import InvalidArgumentError
from portal.models import Lease, Team, User
from portal.trees import Limits
from runs.ingest.contract import Reader, Status, layouts, readers
from runs.ingest.folders import ArchiveFolder, DiskFolder, Folder
from runs.ingest.layouts import find_runs
from runs.ingest.liveness import Liveness, Process
from runs.ingest.models import Feed, Origin, Way
from runs.ingest.reading import Reading, ReplacedError
from runs.models import Run, RunState
from runs.recorder import recording

ARCHIVE_LIMITS = Limits(limits.IMPORT_BYTES, limits.IMPORT_FILES)


class DismissedError(InvalidArgumentError):
    """The run at this path was deleted."""


def lease_name(run_id: int) -> str:
    return f"ingest:{run_id}"


def import_folder(path: Path, *, team: Team, actor: User) -> list[Run]:
    """Read every run under a folder in this process, carrying on from the last call. For tests and scripts.

    A reader's own failure is raised, where a worker would record it on the run.
    """
    feed, _ = Feed.objects.get_or_create(
        team=team, way=Way.FOLDER, location=str(path), defaults={"created_by": actor, "followed": False}
    )
    root = DiskFolder(path)

    def imported(origin: Origin) -> Run:
        with leases.hold(lease_name(origin.pk)) as lease:
            successor = read(origin, root.below(origin.path), lease, Process.look) if lease else None
        return imported(successor) if successor else Run.objects.get(pk=origin.pk)

    found = dict(find_runs(root, layouts()))
    return [imported(adopt(feed, path, found[path])) for path in undismissed(feed, found)]


def read_archive_into(run_id: int, archive: IO[bytes], *, format_name: str, lease: Lease) -> Status:
    """Read the run in a seekable zip or tar into one that a backend looks after, under the caller's lease."""
    reader = readers[format_name]
    with archive_tree(archive, ARCHIVE_LIMITS) as tree:
        root = ArchiveFolder(tree)
        for path, _ in find_runs(root, {format_name: reader.layout}):
            reader.layout.listing(root.below(path))
            return _read_with(reader, Reading(run_id, root.below(path), lease))
    raise InvalidArgumentError(f"The archive holds no {reader.label} run.")


def undismissed(feed: Feed, paths: Iterable[str]) -> list[str]:
    dismissed = set(feed.dismissals.values_list("path", flat=True))
    return [path for path in paths if path not in dismissed]


@transaction.atomic
def adopt(feed: Feed, path: str, format_name: str) -> Origin:
    """The origin at this path, with a new run if there is none in this format."""
    Feed.objects.select_for_update().get(pk=feed.pk)
    if known := feed.origins.filter(path=path, replaced=False).first():
        return known if known.run.backend == format_name else _succeed(known, format_name)
    if feed.dismissals.filter(path=path).exists():
        place = f"{feed.location}/{path}".rstrip("/")
        raise DismissedError(
            f"The run at {place} was deleted, so it is left out. `skerry ingest --again` brings it back.",
            dismissed=True,
        )
    name = path or re.sub(r"\.(zip|tar|tgz|tar\.gz)$", "", PurePosixPath(feed.location).name) or feed.location
    run = Run.objects.create(
        team=feed.team, name=name, backend=format_name, state=RunState.UNKNOWN, created_by=feed.created_by
    )
    return Origin.objects.create(run=run, feed=feed, path=path)


@transaction.atomic
def _succeed(old: Origin, format_name: str) -> Origin:
    """The old run keeps its rows, and a new one takes over its path and the files that were sent."""
    Feed.objects.select_for_update().get(pk=old.feed_id)
    leases.revoke(lease_name(old.pk))
    abandon(old, replaced=True)
    new = adopt(old.feed, old.path, format_name)
    old.files.update(origin=new)
    return new


def abandon(origin: Origin, *, replaced: bool = False) -> None:
    """Its folder is gone. The run keeps all that was read, and whether it goes on is no longer known."""
    with recording(origin.pk) as recorder:
        this = Origin.objects.filter(pk=origin.pk, replaced=False)
        this.update(served=F("wanted"), liveness=Liveness.UNKNOWN, bytes_total=None, problem="")
        this.update(vanished=True, replaced=replaced)
        if recorder.run.state == RunState.RUNNING:
            recorder.run.state = RunState.UNKNOWN


def _read_with(reader: Reader, reading: Reading) -> Status:
    reading.flag_folders(reader.layout.barriers(reading.folder))
    return reader.read(reading)


def read(origin: Origin, folder: Folder, lease: Lease, look: Callable[[Process], Liveness]) -> Origin | None:
    """If the folder turns out to hold another run, returns that one's origin, which is still to be read."""
    reader = readers.named(origin.run.backend)
    reading = Reading(origin.pk, folder, lease, look)
    this = Origin.objects.filter(pk=origin.pk)
    if not origin.read_at:
        total = sum(entry.size for entry in reader.layout.listing(folder))
        with reading.commit():
            this.update(bytes_total=total)
    try:
        status = _read_with(reader, reading)
    except ReplacedError:
        return _succeed(origin, origin.run.backend)
    with reading.commit() as store:
        run = store.run
        run.state, run.backend_status, run.error = status.state, status.word, status.error
        run.created_at, run.ended_at = status.started_at or run.created_at, status.ended_at
        run.planned = status.planned
        process = reading.process and asdict(reading.process)
        this.update(served=origin.wanted, read_at=timezone.now(), bytes_total=None, problem="", retry_at=None)
        this.update(process=process, liveness=reading.alive)
    return None
