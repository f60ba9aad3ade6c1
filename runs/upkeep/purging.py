"""Removes the rows of deleted runs, leaves first, in transactions too short for anyone to wait on.

Every step leaves a sound database and the run still marked, so after a kill the sweep simply starts again.
"""

import logging
import time
from collections.abc import Iterator
from typing import Any

from django.db import models, transaction
from django.db.models.deletion import get_candidate_relations_to_delete

from portal import blobs, discards, leases
from portal.bulk import slices
from portal.celery import Queue, nudge
from runs.models import Artifact, Run
from runs.upkeep.parts import deletion_parts, parts_in

logger = logging.getLogger(__name__)

AT_ONCE = 900
TURN_SECONDS = 10


def _doomed() -> models.QuerySet[Run]:
    return Run.objects.filter(deleted=True).order_by("pk")


def sweep() -> None:
    if _doomed().exists() or discards.due().exists():
        nudge(Queue.INGEST, "runs.purge")


def purge() -> None:
    """Works in turns, so that imports on the same queue are not kept waiting."""
    with leases.hold("purging") as lease:
        if not lease:
            return
        if _take_turn():
            if not _doomed().exists():  # or their rows would pass for users of their files
                discards.free_some()
            return
    sweep()


def _take_turn() -> bool:
    """False if the time ran out."""
    deadline = time.monotonic() + TURN_SECONDS
    for run in _doomed():
        try:
            for seconds in steps(run):
                time.sleep(seconds / 2)  # SQLite's other writers poll for the lock, and must find it free
                if time.monotonic() > deadline:
                    return False
        except Exception:  # one run must not hold up the others
            logger.exception("Deleting run %s failed; the sweep will try again", run.pk)
    return True


def steps(run: Run) -> Iterator[float]:
    """Yields how long each transaction took."""
    parts = parts_in(run)
    digests = run.artifacts.values_list("digest", flat=True)
    discards.discard([*map(blobs.name_of, digests), *(name for part in parts for name in part.files(run))])
    yield from _clear_below(Run, [run.pk])
    with transaction.atomic():
        _forget_private_keys(run)
        for part in parts:
            part.finish(run)
        Run.objects.filter(pk=run.pk).delete()


def _forget_private_keys(run: Run) -> None:
    """Later rounds of a chain, and the runs of a group, share theirs."""

    def used_by(runs: models.QuerySet[Run]) -> set[int]:
        return {pk for part in deletion_parts.values() for pk in part.connections(runs) if pk}

    runs = run.team.runs
    own = run.team.connections.filter(pk__in=used_by(runs.filter(pk=run.pk))).exclude(private_to=None)
    if private := set(own.values_list("pk", flat=True)):
        own.filter(pk__in=private - used_by(runs.exclude(pk=run.pk))).delete()


def _clear_below(model: type[models.Model], ids: list[Any]) -> Iterator[float]:
    """Rows of which each parent has at most one are left to go with it."""
    for relation in _dependents(model):
        child = relation.related_model
        children = child._base_manager.filter(**{f"{relation.field.name}__in": ids}).order_by()
        if relation.one_to_one:
            if _dependents(child):
                yield from _clear_below(child, list(children.values_list("pk", flat=True)))
            continue
        while found := list(children.values_list("pk", flat=True)[: 50 * AT_ONCE]):
            for part in slices(found, AT_ONCE):
                yield from _clear_below(child, part)
                started = time.monotonic()
                child._base_manager.filter(pk__in=part).only("pk").delete()
                yield time.monotonic() - started


def _dependents(model: type[models.Model]) -> list[Any]:
    """Those that keep others from being deleted, as candidates do their calls, come first."""

    def restricts(relation: Any) -> bool:
        keys = relation.related_model._meta.concrete_fields
        return any(key.is_relation and key.remote_field.on_delete is models.RESTRICT for key in keys)

    relations: list[Any] = list(get_candidate_relations_to_delete(model._meta))
    return sorted(
        (each for each in relations if each.on_delete is models.CASCADE), key=restricts, reverse=True
    )


def artifacts_among(names: set[str]) -> Iterator[str]:
    used = Artifact.objects.filter(digest__in=[name.rpartition("/")[2] for name in names])
    return map(blobs.name_of, used.values_list("digest", flat=True))
