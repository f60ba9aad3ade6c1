"""Deleting an imported run, so that it stays deleted although its folder is still there."""

from collections.abc import Iterable

from django.db import transaction
from django.db.models import F

from portal import leases
from portal.registries import FileUsers, file_users
from runs.ingest.models import Dismissal, Origin, Piece, Way
from runs.ingest.pipeline import lease_name
from runs.models import Run
from runs.upkeep.parts import DeletionPart, deletion_parts


def _warning(run: Run) -> str:
    origin = run.origin
    if origin.feed.way == Way.ARCHIVE or origin.replaced:
        return ""
    again = "adding the folder again" if origin.feed.way == Way.FOLDER else "`skerry ingest --again`"
    return f"The files at {origin} are not touched, and are no longer read. Only {again} brings the run back."


def _detach(run: Run) -> None:
    this = Origin.objects.filter(pk=run.pk)
    if this.filter(replaced=False).update(replaced=True, vanished=True, served=F("wanted"), problem=""):
        Dismissal.objects.get_or_create(feed=run.origin.feed, path=run.origin.path)
    # Not sooner: a reader locks its lease and then the run, which this transaction holds.
    transaction.on_commit(lambda: leases.revoke(lease_name(run.pk)))


def _bundles(**condition: object) -> Iterable[str]:
    return Piece.objects.filter(**condition).values_list("bundle", flat=True).distinct()


def register() -> None:
    part = DeletionPart(
        applies=lambda run: hasattr(run, "origin"),
        warning=_warning,
        detach=_detach,
        files=lambda run: _bundles(file__origin=run.pk),
    )
    deletion_parts.register("import", part)
    file_users.register("mirrors", FileUsers(lambda names: _bundles(bundle__in=names)))
