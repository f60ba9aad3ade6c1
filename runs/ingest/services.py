"""The three ways in. Each records what is wanted; workers do the reading."""

import hashlib
import os
import uuid
from collections.abc import Sequence
from io import BufferedReader
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

from django.core.files import File
from django.core.files.storage import default_storage
from django.db import transaction
from django.utils import timezone

from portal.celery import Queue, nudge
from portal.deleting import delete_stored
from portal.errors import InvalidArgumentError, NotAllowedError
from portal.models import Role, Team, User
from portal.services.access import audit, require_role, require_site_admin
from runs.ingest import mirrors, scanning
from runs.ingest.contract import readers
from runs.ingest.models import Dismissal, Feed, Origin, Way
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
    feed.dismissals.all().delete()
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
    """The same archive again gives the same runs. It is kept only until it has been read."""
    require_role(actor, team, Role.MEMBER)
    content.seek(0)
    digest = hashlib.file_digest(cast(BufferedReader, content), "sha256").hexdigest()
    upload = default_storage.save(f"archives/{uuid.uuid4().hex}", File(content))
    with transaction.atomic():
        twin = Feed.objects.filter(team=team, digest=digest).first()
        feed = _feed(actor, team, Way.ARCHIVE, twin.location if twin else name, digest)
        unread, feed.upload = feed.upload, upload
        feed.save(update_fields=["upload"])
        feed.origins.update(problem="")
        feed.dismissals.all().delete()
        audit(actor, "import.upload", feed, team=team)
        nudge(Queue.INGEST, "ingest.drain")
    if unread:
        delete_stored(unread)
    return feed


@transaction.atomic
def open_mirror(*, actor: User, team: Team, location: str, again: bool = False) -> Feed:
    """Host names and paths repeat from one person's machine to the next, so each has mirrors of their own."""
    require_role(actor, team, Role.MEMBER)
    feed = _feed(actor, team, Way.MIRROR, f"{actor.username}@{location}")
    if again:
        for dismissal in _dismissals_under(feed, PurePosixPath(feed.location)):
            dismissal.delete()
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
    place = PurePosixPath(feed.location, path)
    known = _sent_before(feed, path) or next(
        (it for it in _dismissals_under(feed, place) if _place(it) == place), None
    )
    origin = adopt(known.feed, known.path, format_name) if known else adopt(feed, path, format_name)
    if origin == known:
        return origin
    origin.served = origin.wanted  # there is nothing to read until its files have come
    origin.save(update_fields=["served"])
    audit(actor, "import.add_run", origin, team=feed.team)
    return origin


def _place(dismissal: Dismissal) -> PurePosixPath:
    return PurePosixPath(dismissal.feed.location, dismissal.path)


def _dismissals_under(feed: Feed, place: PurePosixPath) -> list[Dismissal]:
    own = Dismissal.objects.filter(
        feed__team=feed.team, feed__way=Way.MIRROR, feed__created_by=feed.created_by
    )
    return [each for each in own.select_related("feed") if _place(each).is_relative_to(place)]


def _sent_before(feed: Feed, path: str) -> Origin | None:
    """A run is the same whether the sender was given its own folder or one around it."""
    place = PurePosixPath(feed.location, path)
    paths = {str(around): "/".join(place.relative_to(around).parts) for around in (place, *place.parents)}
    paths[feed.location] = path
    own = Origin.objects.filter(feed__team=feed.team, feed__way=Way.MIRROR, feed__created_by=feed.created_by)
    near = own.filter(feed__location__in=paths, path__in=paths.values(), replaced=False).select_related(
        "feed"
    )
    return next((origin for origin in near if paths[origin.feed.location] == origin.path), None)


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
