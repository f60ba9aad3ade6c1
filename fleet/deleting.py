"""The fleet's part in deleting a run, and the files that it needs kept."""

from collections.abc import Iterator

from django.db.models import QuerySet

from fleet.models import Evaluator, Job, Search
from fleet.services import BACKEND, lease_name
from portal import blobs, leases
from portal.registries import FileUsers, file_users
from runs.models import Run
from runs.upkeep.parts import DeletionPart, deletion_parts


def _detach(run: Run) -> None:
    leases.revoke(lease_name(run.pk))  # a failed run may still be waiting for answers
    Job.objects.filter(search=run.pk).delete()


def _connections(runs: QuerySet[Run]) -> Iterator[int | None]:
    for models in Search.objects.filter(run__in=runs).values_list("stored_plan__models", flat=True):
        yield from (model.get("connection") for model in models)


def _evaluators_files(names: set[str]) -> Iterator[str]:
    for manifest in Evaluator.objects.values_list("files", flat=True).iterator(chunk_size=20):
        yield from names.intersection(blobs.name_of(stored["digest"]) for stored in manifest.values())


def register() -> None:
    part = DeletionPart(lambda run: run.backend == BACKEND, detach=_detach, connections=_connections)
    deletion_parts.register(BACKEND, part)
    file_users.register("evaluators", FileUsers(_evaluators_files))
