"""A text search's part in deleting a run, and its winner's folder."""

import shlex
from collections.abc import Iterator

from django.db.models import QuerySet

from fleet.models import Evaluator, Search
from ideasearch.models import Stage, StationJob, TextSearch
from portal import blobs, discards
from portal.files import text_file
from portal.registries import FileUsers, file_users
from runs.models import Run
from runs.takeaway.winner import Kit, KitMaker, kit_makers
from runs.upkeep.parts import DeletionPart, deletion_parts


def _kit(run: Run, texts: dict[str, str]) -> Kit | None:
    if not (search := TextSearch.objects.filter(run=run).first()):
        return None
    recipe = search.recipe
    read = {"initial_ideas": "\n".join(texts.values())}
    read |= recipe.model_dump(include={"prologue", "epilogue", "system_prompt"})
    files = {f"{name}.txt": text for name, text in read.items() if text}
    words = ["skerry", "search", "--like-run", str(run.pk)]
    words += [word for path in files for word in (f"--{path.removesuffix('.txt')}_file", path)]
    if recipe.evaluator and not recipe.evaluator_blueprint_id:
        files["evaluator.py"] = recipe.evaluator
        words += ["--evaluator", "evaluator.py"]
    return Kit({path: text_file(path, text) for path, text in files.items()}, shlex.join(words))


def _end_chain(run: Run) -> None:
    TextSearch.objects.filter(pk=run.pk).update(goes_on=False)
    TextSearch.objects.filter(previous=run).update(previous=None)


def _drop_evaluator(run: Run) -> None:
    """It was made for this search, though a fork may have come to share it."""
    if search := Search.objects.filter(run=run).first():
        evaluator = search.evaluator
        search.delete()
        if not evaluator.searches.exists():
            discards.discard(blobs.name_of(stored["digest"]) for stored in evaluator.files.values())
            Evaluator.objects.filter(pk=evaluator.pk).delete()
            evaluator.grant.delete()


def _connections(runs: QuerySet[Run]) -> Iterator[int | None]:
    searches = TextSearch.objects.filter(run__in=runs)
    for station, models in searches.values_list("stored_recipe__station", "stored_recipe__models"):
        yield from [station, *(model.get("connection") for model in models or ())]


def _archives(**condition: object) -> Iterator[str]:
    jobs = StationJob.objects.filter(**condition).exclude(archive="")
    return map(blobs.name_of, jobs.values_list("archive", flat=True))


def _station_warning(run: Run) -> str:
    job_id = run.station_job.job_id
    return job_id and f"Job {job_id} stays on the station, which may no longer have its database/."


def _release_job(run: Run) -> None:
    StationJob.objects.filter(pk=run.pk).update(job_id="")  # so that it can be adopted again at once


def register() -> None:
    kit_makers.register("text search", KitMaker(_kit))
    deletion_parts.register(
        "text search",
        DeletionPart(
            lambda run: hasattr(run, "text_search"),
            detach=_end_chain,
            finish=_drop_evaluator,
            connections=_connections,
        ),
    )
    on_station = DeletionPart(
        applies=lambda run: hasattr(run, "station_job"),
        obstacle=lambda run: (
            "" if run.station_job.stage == Stage.DONE else "its job is not over. Cancel it first."
        ),
        warning=_station_warning,
        detach=_release_job,
        files=lambda run: _archives(run=run),
        connections=lambda runs: StationJob.objects.filter(run__in=runs).values_list("connection", flat=True),
    )
    deletion_parts.register("station job", on_station)
    file_users.register(
        "station jobs",
        FileUsers(lambda names: _archives(archive__in=[name.rpartition("/")[2] for name in names])),
    )
