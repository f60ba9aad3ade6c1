"""Reads that pages and the API share."""

from typing import Any

from django.db.models import Q, QuerySet
from django.urls import reverse

from ideasearch.database import history
from ideasearch.diary import Tally
from ideasearch.models import History, StationJob, TextSearch
from portal.prepared import has_row, prepared
from runs.forking import Destination, Offer
from runs.models import Run
from runs.registries import Fact

IS_TEXT_SEARCH = Q(text_search__isnull=False) | Q(station_job__isnull=False) | Q(idea_history__isnull=False)
_COUNTS = {name for name in Tally.model_fields if name not in ("cause_follows", "in_tail")}


@prepared
def _as_text_search(run_id: int) -> "QuerySet[Run, tuple[int]]":
    return Run.objects.filter(IS_TEXT_SEARCH, pk=run_id).values_list("pk")


def is_text_search(run: Run) -> bool:
    return bool(_as_text_search(run.pk))


def describe(run: Run) -> list[Fact]:
    if not _has_recipe(run):
        return []
    search = run.text_search
    recipe = search.recipe
    facts = [
        Fact("Islands, cycles, interactions", f"{recipe.islands} × {recipe.cycles} × {recipe.interactions}"),
        Fact("Temperatures", ", ".join(f"{label}: {value}" for label, value in recipe.temperatures.items())),
        Fact("Evaluator", recipe.evaluator_blueprint_id or f"Python, at most {recipe.timeout:g} s an idea"),
    ]
    if search.previous_id:
        facts.append(
            Fact("Seeds", f"from run {search.previous_id}", reverse("run", args=[search.previous_id]))
        )
    return facts


def station_job(run: Run) -> dict[str, Any] | None:
    if not (job := StationJob.objects.filter(pk=run.pk).first()):
        return None
    tally = Tally.model_validate(job.tally)
    return {
        "address": job.address,
        "job_id": job.job_id,
        "progress": {**tally.model_dump(include=_COUNTS), "finished": tally.finished},
        "diagnosis": job.diagnosis,
        "log_tail": job.log_tail,
    }


def course(run: Run) -> dict[str, Any]:
    (sample, covered), kept = history.sample_of(run), History.objects.filter(pk=run.pk).first()
    models = next(iter(sample.values()))[0] if sample else ()
    return {
        "model_scores": {model: [(at, it[model]) for at, (it, _) in sample.items()] for model in models},
        "model_weights": {model: [(at, it[model]) for at, (_, it) in sample.items()] for model in models},
        "covered": covered,
        "diary": kept and Tally.model_validate(kept.tally).model_dump(include=_COUNTS),
    }


def _has_recipe(run: Run) -> bool:
    return has_row(TextSearch, run=run.pk)


def _destinations(run: Run) -> list[Destination]:
    again = [Destination("The same text search", f"{reverse('search-new')}?like_run={run.pk}")]
    return again * _has_recipe(run) + [
        Destination("A new text search", f"{reverse('search-new')}?fork_of={run.pk}")
    ]


FORK_OFFER = Offer(_destinations, _has_recipe)
