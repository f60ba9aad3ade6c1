"""The three ways in. Each records what is wanted; workers do the reading."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import IO, Any

from django.db import transaction
from django.utils import timezone

from portal import blobs
from portal.celery import Queue, nudge
from portal.errors import InvalidArgumentError, NotAllowedError
from portal.models import Role, Team, User
from portal.services.access import audit, require_role, require_site_admin
from runs.ingest import mirrors, scanning
from runs.ingest.contract import readers
from runs.ingest.models import Feed, Origin, Way
from runs.ingest.pipeline import adopt
from runs.models import RunState
from runs.recorder import recording


@transaction.atomic
def add_root(*, actor: User, team: Team, path: str) -> Feed:
    require_site_admin(actor)
    if not Path(path).is_absolute():
        raise InvalidArgumentError(f"Give the folder's full path on the server, not '{path}'.")
    if not os.access(f"{path}/.", os.R_OK | os.X_OK):
        raise InvalidArgumentError(f"'{path}' is not a folder that the server can read.")
    folder = Path(path).resolve()
    for other in Feed.objects.filter(team=team, way=Way.FOLDER, followed=True).exclude(location=str(folder)):
        if folder.is_relative_to(other.location) or Path(other.location).is_relative_to(folder):
            raise InvalidArgumentError(f"{team} follows {other} already, so some runs would appear twice.")
    feed = _feed(actor, team, Way.FOLDER, str(folder))
    scanning.want(feed.origins.exclude(read_at=None), token="")
    audit(actor, "import.add_root", feed, team=team)
    return feed


@transaction.atomic
def remove_root(*, actor: User, feed: Feed) -> None:
    """Stop following it. Its runs stay, and carry on if it is added again."""
    require_site_admin(actor)
    if feed.way != Way.FOLDER:
        raise InvalidArgumentError(f"Import {feed.pk} is not a root folder.")
    Feed.objects.filter(pk=feed.pk).update(followed=False)
    for origin in feed.origins.filter(run__state=RunState.RUNNING):
        with recording(origin.pk) as recorder:
            recorder.run.state = RunState.UNKNOWN
    audit(actor, "import.remove_root", feed, team=feed.team)


def upload_archive(*, actor: User, team: Team, name: str, content: IO[bytes]) -> Feed:
    """The same archive again gives the same runs."""
    require_role(actor, team, Role.MEMBER)
    digest, _ = blobs.put(content)
    with transaction.atomic():
        twin = Feed.objects.filter(team=team, digest=digest).first()
        feed = _feed(actor, team, Way.ARCHIVE, twin.location if twin else name, digest)
        feed.origins.update(problem="")
        audit(actor, "import.upload", feed, team=team)
        nudge(Queue.INGEST, "ingest.drain")
    return feed


@transaction.atomic
def open_mirror(*, actor: User, team: Team, location: str) -> Feed:
    """Host names and paths repeat from one person's machine to the next, so each has mirrors of their own."""
    require_role(actor, team, Role.MEMBER)
    feed = _feed(actor, team, Way.MIRROR, f"{actor.username}@{location}")
    audit(actor, "import.connect", feed, team=team)
    return feed


def require_sender(actor: User, feed: Feed) -> None:
    require_role(actor, feed.team, Role.MEMBER)
    if feed.way != Way.MIRROR:
        raise InvalidArgumentError(f"Import {feed.pk} does not take files.")
    if actor.pk != feed.created_by_id and not actor.is_superuser:
        raise NotAllowedError(f"Only {feed.created_by} sends files to this import.")


@transaction.atomic
def add_mirrored_run(*, actor: User, feed: Feed, path: str, format_name: str) -> Origin:
    require_sender(actor, feed)
    readers.named(format_name)
    if known := feed.origins.filter(path=path).first():
        return known
    origin = adopt(feed, path, format_name)
    origin.served = origin.wanted  # there is nothing to read until its files have come
    origin.save(update_fields=["served"])
    audit(actor, "import.add_run", origin, team=feed.team)
    return origin


def send_files(
    *, actor: User, origin: Origin, parts: Sequence[mirrors.Part], removed: Sequence[str], content: IO[bytes]
) -> None:
    require_sender(actor, origin.feed)
    first = not origin.files.exists()
    mirrors.receive(origin, parts, removed, content)
    if first:
        audit(actor, "import.send", origin, team=origin.feed.team)


@transaction.atomic
def report(*, actor: User, origin: Origin, changed: bool, vanished: bool, finding: Any) -> None:
    """The sender has sent all that it has, and says what it found of the run's process."""
    require_sender(actor, origin.feed)
    this = Origin.objects.filter(pk=origin.pk)
    if vanished != origin.vanished:
        scanning.set_vanished(origin, vanished)
    this.update(heard_at=timezone.now(), report=finding)
    news = finding and finding["process"] == origin.process and finding["liveness"] != origin.liveness
    if not vanished and (changed or news or finding != origin.report):
        scanning.want(this)
    if not origin.heard_at:
        audit(actor, "import.report", origin, team=origin.feed.team)


def _feed(actor: User, team: Team, way: Way, location: str, digest: str = "") -> Feed:
    afresh = {"followed": True, "searched_at": None, "problem": ""}
    key = {"team": team, "way": way, "location": location, "digest": digest}
    return Feed.objects.update_or_create(afresh, {"created_by": actor}, **key)[0]
