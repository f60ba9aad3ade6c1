"""The fleet's part in deleting a run, and the files that it needs kept."""

from collections.abc import Iterator

from fleet.models import Evaluator, Job
from fleet.services import BACKEND, lease_name
from portal import blobs, leases
from portal.registries import FileUsers, file_users
from runs.models import Run
from runs.upkeep.parts import DeletionPart, deletion_parts


def _detach(run: Run) -> None:
    leases.revoke(lease_name(run.pk))  # a failed run may still be waiting for answers
    Job.objects.filter(search=run.pk).delete()


def _evaluators_files(names: set[str]) -> Iterator[str]:
    for manifest in Evaluator.objects.values_list("files", flat=True).iterator(chunk_size=20):
        yield from names.intersection(blobs.name_of(stored["digest"]) for stored in manifest.values())


def register() -> None:
    deletion_parts.register(BACKEND, DeletionPart(lambda run: run.backend == BACKEND, detach=_detach))
    file_users.register("evaluators", FileUsers(_evaluators_files))
