"""What the ingest workers do: read whatever is due, with one run's failure kept to that run."""

import logging
import socket
from collections.abc import Callable
from dataclasses import asdict
from datetime import timedelta
from functools import partial
from pathlib import Path

from django.core.files.storage import default_storage
from django.db import Error as DatabaseError
from django.db.models import F, Q, QuerySet
from django.utils import timezone

from portal import leases
from portal.archives import archive_tree
from portal.celery import Queue, nudge
from portal.deleting import delete_stored
from portal.errors import InvalidArgumentError, SkerryError
from runs.ingest import pipeline, scanning
from runs.ingest.contract import layouts, readers
from runs.ingest.folders import ArchiveFolder, DiskFolder, Folder
from runs.ingest.layouts import check_size, find_runs, no_runs_in
from runs.ingest.liveness import Liveness, Process
from runs.ingest.mirror_folder import MirrorFolder
from runs.ingest.models import DUE, Feed, Origin, Way
from runs.recorder import recording

logger = logging.getLogger(__name__)

RETRY_AFTER = timedelta(minutes=1)
REPORT_LIFETIME = timedelta(seconds=60)


def sweep() -> None:
    unheard = Origin.objects.filter(liveness=Liveness.RUNNING, heard_at__lt=timezone.now() - REPORT_LIFETIME)
    if (unheard := unheard.exclude(DUE)).exists():
        scanning.want(unheard)
    if _has_work():
        nudge(Queue.INGEST, "ingest.drain")


def drain() -> None:
    while _read_one(_due().exclude(read_at=None)) or _start_one():
        pass


def _start_one() -> bool:
    """A machine does one first reading at a time, which leaves a process free to keep live runs live."""
    if not _has_work():
        return False
    with leases.hold(f"ingest-first:{socket.gethostname()}") as lease:
        return bool(lease) and (any(map(_read_archive, _unread_archives())) or _read_one(_due()))


def _has_work() -> bool:
    return _due().exists() or _unread_archives().exists()


def _due() -> QuerySet[Origin]:
    ready = Q(retry_at=None) | Q(retry_at__lte=timezone.now())
    due = Origin.objects.filter(DUE, ready, feed__followed=True, vanished=False)
    return due.exclude(feed__way=Way.ARCHIVE).select_related("feed", "run")


def _unread_archives() -> QuerySet[Feed]:
    return Feed.objects.filter(way=Way.ARCHIVE).exclude(upload="").order_by("pk")


def _read_one(due: QuerySet[Origin]) -> bool:
    queue = due.order_by(F("retry_at").asc(nulls_first=True), "read_at", "pk")
    return any(_attempt(pk, due, _folder_of) for pk in list(queue.values_list("pk", flat=True)[:50]))


def _folder_of(origin: Origin) -> Folder:
    if origin.feed.way == Way.MIRROR:
        return MirrorFolder(origin)
    return DiskFolder(Path(origin.feed.location)).below(origin.path)


def _read_archive(feed: Feed) -> bool:
    with leases.hold(f"ingest-archive:{feed.pk}") as lease:
        this = _unread_archives().filter(pk=feed.pk, upload=feed.upload)  # unless it is uploaded again
        if not lease or not this.exists():
            return False
        problem = ""
        try:
            with (
                default_storage.open(feed.upload) as file,
                archive_tree(file, pipeline.ARCHIVE_LIMITS) as tree,
            ):
                folders, due = _runs_in(feed, ArchiveFolder(tree, feed.digest)), feed.origins.filter(DUE)
                for pk in folders:
                    _attempt(pk, due, lambda origin: folders[origin.pk])
                if due.filter(problem="").exists():  # a worker that died still holds one
                    return False
        except DatabaseError:
            raise
        except Exception as error:
            problem = _describe(error, feed)
        this.update(searched_at=timezone.now(), problem=problem, upload="")
        delete_stored(feed.upload)
        return True


def _runs_in(feed: Feed, root: Folder) -> dict[int, Folder]:
    """By id, since a name in an archive may not be storable: Windows writes them in its code page."""
    known = layouts()
    if not (found := dict(find_runs(root, known))):
        raise InvalidArgumentError(no_runs_in("the archive", [reader.label for reader in readers.values()]))
    sizes = [entry.size for path, name in found.items() for entry in known[name].listing(root.below(path))]
    check_size(len(sizes), sum(sizes), "unpacked archive")
    spelt = {path: path.encode(errors="surrogateescape").decode(errors="backslashreplace") for path in found}
    wanted = set(pipeline.undismissed(feed, spelt.values()))
    found = {path: name for path, name in found.items() if spelt[path] in wanted}
    return {pipeline.adopt(feed, spelt[path], name).pk: root.below(path) for path, name in found.items()}


def _attempt(pk: int, due: QuerySet[Origin], folder_of: Callable[[Origin], Folder]) -> bool:
    """False if another worker has it, or has just finished it."""
    with leases.hold(pipeline.lease_name(pk)) as lease:
        if not lease or not (origin := due.filter(pk=pk).first()):
            return False
        this = Origin.objects.filter(pk=pk)
        this.update(retry_at=timezone.now())  # if it kills this worker, the others go first next time
        try:
            folder = folder_of(origin)
            if readers.named(origin.run.backend).layout.marks(folder, folder.children()):
                pipeline.read(origin, folder, lease, partial(_liveness, origin))
            else:
                pipeline.abandon(origin)
        except leases.LeaseLostError:
            return False
        except Exception as error:
            with recording(pk):
                this.update(problem=_describe(error, origin), bytes_total=None)
                this.filter(wanted=origin.wanted).update(retry_at=timezone.now() + RETRY_AFTER)
        return True


def _liveness(origin: Origin, process: Process) -> Liveness:
    if origin.feed.way == Way.FOLDER:
        return process.look()
    if not (origin.heard_at and origin.report and origin.report["process"] == asdict(process)):
        return Liveness.UNKNOWN
    found = Liveness(origin.report["liveness"])
    outdated = found == Liveness.RUNNING and origin.heard_at < timezone.now() - REPORT_LIFETIME
    return Liveness.UNKNOWN if outdated else found


def _describe(error: Exception, what: object) -> str:
    if isinstance(error, SkerryError):
        return str(error)
    logger.error("Reading %s failed", what, exc_info=error)
    return f"Reading failed with {type(error).__name__}. The portal's log has the details."
