"""Rounds of a search, each seeded with the best ideas of the one before."""

import logging
from typing import Any

from django.db import transaction
from django.db.models import Max

from fleet import services as fleet
from fleet.ledger import SEED
from ideasearch import on_fleet
from ideasearch.magnus import backend as magnus
from ideasearch.magnus.blueprints import TEXT_BYTES, harm_to
from ideasearch.models import TextSearch
from ideasearch.recipe import SEPARATOR, Recipe
from portal.errors import InvalidArgumentError, SkerryError
from portal.models import Team, User
from runs import selectors
from runs.models import ENDED, Level, Run, RunState
from runs.recorder import recording

logger = logging.getLogger(__name__)

STARTERS = {fleet.BACKEND: on_fleet.start, magnus.BACKEND: magnus.start}
FINISHED = {*ENDED, RunState.UNKNOWN}
TOO_LONG = f"with it the seeds would be longer than the {TEXT_BYTES:,} bytes that Magnus carries"


@transaction.atomic
def start_round(*, actor: User, team: Team, recipe: Recipe, previous: Run | None, left_out: list[str]) -> Run:
    before = TextSearch.objects.filter(pk=previous.pk).first() if previous else None
    number = before.round + 1 if before else 2 if previous else 1
    name = f"{recipe.name}, round {number}" if previous else recipe.name
    run = STARTERS[recipe.backend](actor=actor, team=team, name=name, recipe=recipe)
    TextSearch.objects.create(
        run=run, stored_recipe=recipe.model_dump(), previous=previous, round=number, goes_on=recipe.rounds > 1
    )
    with recording(run.pk) as recorder:
        for message in left_out:
            recorder.log(message, Level.WARNING)
    return run


def best_ideas(run: Run, count: int) -> dict[int, str]:
    """By candidate number. Texts that differ only in the space around them are one idea."""
    found: dict[str, tuple[int, str]] = {}
    for candidate in selectors.leaderboard(run).select_related("source").iterator(chunk_size=50):
        if len(files := candidate.source.files) == 1 and (text := next(iter(files.values()))).strip():
            found.setdefault(text.strip(), (candidate.number, text))
        if len(found) == count:
            break
    return dict(found.values())


def seeded_from(previous: Run, recipe: Recipe) -> tuple[Recipe, list[str]]:
    if previous.state not in FINISHED:
        raise InvalidArgumentError(f"Run {previous.pk} is {previous.state}. A round follows a finished run.")
    seeds, left_out, size = [], [], -len(SEPARATOR)
    for number, idea in best_ideas(previous, recipe.top).items():
        grown = size + len(SEPARATOR) + len(idea.encode())
        problem = harm_to(idea) or (TOO_LONG if grown > TEXT_BYTES else "")
        if problem and recipe.backend == magnus.BACKEND:
            left_out.append(f"Candidate {number} of run {previous.pk} is not a seed: {problem}.")
        else:
            seeds.append(idea)
            size = grown
    if not seeds:
        raise InvalidArgumentError(" ".join([f"Run {previous.pk} has no idea to carry over.", *left_out]))
    return recipe.model_copy(update={"seeds": seeds}), left_out


def sweep() -> None:
    for run_id in TextSearch.objects.filter(goes_on=True, run__state__in=ENDED).values_list("pk", flat=True):
        try:
            _go_on(run_id)
        except Exception:  # one chain must not hold up the others
            logger.exception("Could not carry on the chain of run %s", run_id)


def _go_on(run_id: int) -> None:
    """The flag falls in the transaction that makes the next run, so that happens exactly once."""
    with recording(run_id) as recorder:
        this = TextSearch.objects.filter(pk=run_id)
        if recorder.run.state not in ENDED or not this.filter(goes_on=True).update(goes_on=False):
            return
        run, search = recorder.run, this.get()
        if not (ending := _reason_to_stop(run, search)):
            try:
                recorder.log(f"The chain goes on as run {_next_round(run, search.recipe).pk}.")
            except SkerryError as error:
                ending = f"The next round could not be launched. {error}"
        if ending:
            this.update(ending=ending)
            recorder.log(f"The chain ends here. {ending}")


def _reason_to_stop(run: Run, search: TextSearch) -> str:
    if run.state != RunState.COMPLETED or run.best_score is None:
        return f"Round {search.round} did not complete."
    if (target := search.recipe.target) is not None and run.best_score >= target:
        return f"Round {search.round} reached the target of {target:g}."
    seeds = run.candidates.filter(origin=SEED).aggregate(best=Max("score"))["best"]
    before = (seeds, search.previous.best_score if search.previous else None)
    if any(score is not None and run.best_score <= score for score in before):
        return f"Round {search.round} brought no gain."
    return ""


def _next_round(run: Run, recipe: Recipe) -> Run:
    if not (run.created_by and run.created_by.is_active):
        raise InvalidArgumentError("The account that launched it is closed.")
    seed = None if recipe.seed is None else recipe.seed + 1
    recipe, left_out = seeded_from(run, recipe.model_copy(update={"rounds": recipe.rounds - 1, "seed": seed}))
    return start_round(actor=run.created_by, team=run.team, recipe=recipe, previous=run, left_out=left_out)


def rounds_of(run: Run) -> list[Run]:
    """The rounds that led to this run and, where it has several next rounds, the latest line of them."""
    line = [run]
    while earlier := Run.objects.filter(next_rounds=line[0].pk).first():
        line.insert(0, earlier)
    while later := Run.objects.filter(text_search__previous=line[-1], deleted=False).first():
        line.append(later)
    return line


def summary(run: Run) -> dict[str, Any]:
    """Each round with its best-so-far curve, counted on from the round before."""
    rounds, offset = [], 0
    for each in (line := rounds_of(run)):
        best = selectors.progress(each, whole=True)["best"]
        points = [(offset + point["number"], point["score"]) for point in best]
        facts = {"run": each.pk, "name": each.name, "backend": each.backend, "state": each.state}
        rounds.append(
            {**facts, "candidates": each.candidate_count, "best_score": each.best_score, "best": points}
        )
        offset += each.candidate_count
    last = TextSearch.objects.filter(pk=line[-1].pk).first()
    return {"rounds": rounds, "goes_on": bool(last and last.goes_on), "ending": last.ending if last else ""}
