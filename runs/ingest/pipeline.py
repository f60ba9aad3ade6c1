"""Takes a folder to rows: the one path that every way of importing ends in."""

import re
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path, PurePosixPath
from typing import IO

from django.db import transaction
from django.utils import timezone

from portal import leases, limits
from portal.archives import Limits, archive_tree
from portal.errors import InvalidArgumentError
from portal.models import Lease, Team, User
from runs.ingest.contract import Status, layouts, readers
from runs.ingest.folders import ArchiveFolder, DiskFolder, Folder
from runs.ingest.layouts import find_runs
from runs.ingest.liveness import Liveness, Process
from runs.ingest.models import Feed, Origin, Way
from runs.ingest.reading import Reading
from runs.models import Run, RunState

ARCHIVE_LIMITS = Limits(limits.IMPORT_BYTES, limits.IMPORT_FILES)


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
    origins = [adopt(feed, *found) for found in find_runs(root, layouts())]
    for origin in origins:
        with leases.hold(lease_name(origin.pk)) as lease:
            if lease:
                read(origin, root.below(origin.path), lease, Process.look)
    return [Run.objects.get(pk=origin.pk) for origin in origins]


def read_archive_into(run_id: int, archive: IO[bytes], *, format_name: str, lease: Lease) -> Status:
    """Read the run in a seekable zip or tar into one that a backend looks after, under the caller's lease."""
    reader = readers[format_name]
    with archive_tree(archive, ARCHIVE_LIMITS) as tree:
        root = ArchiveFolder(tree)
        for path, _ in find_runs(root, {format_name: reader.layout}):
            reader.layout.listing(root.below(path))
            return reader.read(Reading(run_id, root.below(path), lease))
    raise InvalidArgumentError(f"The archive holds no {reader.label} run.")


@transaction.atomic
def adopt(feed: Feed, path: str, format_name: str) -> Origin:
    """The origin at this path, with a new run if there is none."""
    Feed.objects.select_for_update().get(pk=feed.pk)
    if known := feed.origins.filter(path=path).first():
        return known
    name = path or re.sub(r"\.(zip|tar|tgz|tar\.gz)$", "", PurePosixPath(feed.location).name) or feed.location
    run = Run.objects.create(
        team=feed.team, name=name, backend=format_name, state=RunState.UNKNOWN, created_by=feed.created_by
    )
    return Origin.objects.create(run=run, feed=feed, path=path)


def read(origin: Origin, folder: Folder, lease: Lease, look: Callable[[Process], Liveness]) -> None:
    reader = readers.named(origin.run.backend)
    reading = Reading(origin.pk, folder, lease, look)
    this = Origin.objects.filter(pk=origin.pk)
    if not origin.read_at:
        total = sum(entry.size for entry in reader.layout.listing(folder))
        with reading.commit():
            this.update(bytes_total=total)
    status = reader.read(reading)
    with reading.commit() as store:
        run = store.run
        run.state, run.backend_status, run.error = status.state, status.word, status.error
        run.created_at, run.ended_at = status.started_at or run.created_at, status.ended_at
        run.planned = status.planned
        process = reading.process and asdict(reading.process)
        this.update(served=origin.wanted, read_at=timezone.now(), bytes_total=None, problem="", retry_at=None)
        this.update(process=process, liveness=reading.alive)
