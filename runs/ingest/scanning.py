"""Notices what has changed in root folders, and marks those runs as due. It opens no file."""

import os
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from functools import cache
from pathlib import Path

from django.db.models import F, Q, QuerySet
from django.utils import timezone

from portal import leases
from portal.celery import Queue, nudge
from runs.ingest.contract import layouts
from runs.ingest.folders import DiskFolder
from runs.ingest.layouts import survey
from runs.ingest.liveness import Liveness, Process
from runs.ingest.models import Feed, Origin, Way
from runs.ingest.pipeline import DismissedError, abandon, adopt, undismissed
from runs.models import RunState

SEARCH_INTERVAL = timedelta(seconds=10)
DORMANT_AFTER = timedelta(days=1)
LATEST_WATCHED = 50


def want(origins: QuerySet[Origin], **changes: object) -> None:
    if origins.filter(replaced=False).update(wanted=F("wanted") + 1, retry_at=None, **changes):
        nudge(Queue.INGEST, "ingest.drain")


@cache  # building it costs more than running it
def _followed() -> QuerySet[Feed]:
    return Feed.objects.filter(way=Way.FOLDER, followed=True)


def follows_a_folder() -> bool:
    return _followed().exists()


def scan() -> None:
    """Called every second. It looks at the runs that may be live, and now and then at everything."""
    feeds = _followed()
    for feed in feeds.all():
        with leases.hold(f"ingest-look:{feed.pk}") as lease:
            if lease:
                _look_at(_lively(feed), DiskFolder(Path(feed.location)))
    # Under a lease of its own, so that a long search holds up no live run.
    for feed in feeds.exclude(searched_at__gte=timezone.now() - SEARCH_INTERVAL):
        with leases.hold(f"ingest-search:{feed.pk}") as lease:
            if lease:
                search(feed)


def _lively(feed: Feed) -> QuerySet[Origin]:
    present = feed.origins.filter(vanished=False).exclude(read_at=None)
    latest = Q(pk__in=present.order_by("-read_at").values("pk")[:LATEST_WATCHED])
    undecided = Q(run__state=RunState.UNKNOWN, read_at__gt=timezone.now() - DORMANT_AFTER)
    return present.filter(Q(run__state=RunState.RUNNING) | undecided | latest).select_related("run")


def search(feed: Feed) -> None:
    """Find new runs, and those that are gone, and look at all the others."""
    root = DiskFolder(Path(feed.location))
    found, left_out = survey(root, layouts())
    if not os.access(feed.location, os.R_OK | os.X_OK):
        left_out = ["The folder is missing or unreadable."]
    origins = {origin.path: origin for origin in feed.origins.filter(replaced=False).select_related("run")}
    for path in undismissed(feed, found):
        if path not in origins or origins[path].run.backend != found[path]:
            with suppress(DismissedError):  # since a moment ago
                origins[path] = adopt(feed, path, found[path])
    for path, origin in origins.items():
        if origin.vanished == (path in found):
            set_vanished(origin, path not in found)
    _look_at((origin for path, origin in origins.items() if path in found), root)
    Feed.objects.filter(pk=feed.pk).update(searched_at=timezone.now(), problem=" ".join(left_out[:5]))


def set_vanished(origin: Origin, vanished: bool) -> None:
    if vanished:
        abandon(origin)
    else:
        want(Origin.objects.filter(pk=origin.pk), vanished=False)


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
