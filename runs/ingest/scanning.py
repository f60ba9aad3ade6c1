"""Notices what has changed in root folders, and marks those runs as due. It opens no file."""

import os
from collections.abc import Iterable
from datetime import timedelta
from pathlib import Path

from django.db.models import F, QuerySet
from django.utils import timezone

from portal import leases
from portal.celery import Queue, nudge
from portal.files import printable
from runs.ingest.contract import layouts
from runs.ingest.folders import UNSENDABLE, DiskFolder, sendable
from runs.ingest.layouts import find_runs
from runs.ingest.liveness import Liveness, Process
from runs.ingest.models import Feed, Origin, Way
from runs.ingest.pipeline import adopt
from runs.models import RunState
from runs.recorder import recording

SEARCH_INTERVAL = timedelta(seconds=10)
WATCHED_CLOSELY = 50


def want(origins: QuerySet[Origin], **changes: object) -> None:
    if origins.update(wanted=F("wanted") + 1, retry_at=None, **changes):
        nudge(Queue.INGEST, "ingest.drain")


def scan() -> None:
    """Called every second. It looks at the runs that changed last, and now and then at everything."""
    for feed in Feed.objects.filter(way=Way.FOLDER, followed=True):
        with leases.hold(f"ingest-scan:{feed.pk}") as lease:
            if not lease:
                continue
            if not feed.searched_at or feed.searched_at < timezone.now() - SEARCH_INTERVAL:
                search(feed)
            else:
                recent = feed.origins.filter(vanished=False).order_by(F("read_at").desc(nulls_last=True))
                _look_at(recent.select_related("run")[:WATCHED_CLOSELY], DiskFolder(Path(feed.location)))


def search(feed: Feed) -> None:
    """Find new runs, and those that are gone, and look at all the others."""
    root = DiskFolder(Path(feed.location))
    with root.scanning():
        found = dict(find_runs(root, layouts()))
    origins = {origin.path: origin for origin in feed.origins.select_related("run")}
    problem = "" if os.access(feed.location, os.R_OK | os.X_OK) else "The folder is missing or unreadable."
    for path, format_name in found.items():
        if path and not sendable(path):
            problem = f"The run in '{printable(path)}' is left out: {UNSENDABLE}."
        elif path not in origins:
            origins[path] = adopt(feed, path, format_name)
    for path, origin in origins.items():
        if origin.vanished == (path in found):
            set_vanished(origin, path not in found)
    _look_at((origin for path, origin in origins.items() if path in found), root)
    Feed.objects.filter(pk=feed.pk).update(searched_at=timezone.now(), problem=problem)


def set_vanished(origin: Origin, vanished: bool) -> None:
    """The run keeps all that was read. Whether it goes on is no longer known."""
    with recording(origin.pk) as recorder:
        this = Origin.objects.filter(pk=origin.pk)
        if not vanished:
            want(this, vanished=False)
            return
        this.update(vanished=True, served=F("wanted"), liveness=Liveness.UNKNOWN, bytes_total=None)
        if recorder.run.state == RunState.RUNNING:
            recorder.run.state = RunState.UNKNOWN


def _look_at(origins: Iterable[Origin], root: DiskFolder) -> None:
    known = layouts()
    for origin in origins:
        if layout := known.get(origin.run.backend):
            with root.scanning():
                token = layout.token(root.below(origin.path))
            writer = origin.process if origin.liveness == Liveness.RUNNING else None
            died = writer and Process(**writer).look() != Liveness.RUNNING
            if token != origin.token or (died and not origin.due):
                want(Origin.objects.filter(pk=origin.pk), token=token)
