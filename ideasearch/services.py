"""What members can do. A station is asked outside any transaction, about a draft that was rolled back."""

from typing import Any

from django.db import transaction

from ideasearch import chains, composing
from ideasearch.estimates import estimate
from ideasearch.magnus import backend as magnus
from ideasearch.magnus import blueprints, generating
from ideasearch.magnus.station import Blueprint, NotFoundError, Station
from ideasearch.models import TextSearch
from ideasearch.recipe import Recipe
from portal.errors import InvalidArgumentError
from portal.models import Connection, Role, Team, User
from portal.previews import Preview
from portal.services.access import audit, choose_team, require_role
from runs.models import Run

Values = dict[str, Any]


def preview(*, actor: User, values: Values) -> Preview:
    """Check all that can be checked before a launch. Takes the values of SearchForm."""
    with transaction.atomic():
        *_, recipe, left_out = _compose(actor, values)
        station = Station.of(Connection.objects.get(pk=recipe.station)) if recipe.station else None
        transaction.set_rollback(True)
    if station and recipe.backend == magnus.BACKEND:
        blueprints.check_search(station, recipe)
    elif station:
        blueprints.check_evaluator(station, recipe.evaluator_blueprint_id)
    cost = estimate(actor, recipe)
    facts = {
        "model_calls": cost.model_calls,
        "evaluator_jobs": cost.evaluator_jobs,
        "expected_seconds": round(cost.seconds),
    }
    return Preview(f"{cost} Launch?" if cost.is_heavy else "", facts, left_out)


def launch(*, actor: User, values: Values, confirmed: bool | str) -> Run:
    preview(actor=actor, values=values).require_yes(values, confirmed)
    with transaction.atomic():
        team, previous, recipe, left_out = _compose(actor, values)
        return chains.start_round(actor=actor, team=team, recipe=recipe, previous=previous, left_out=left_out)


def _compose(actor: User, values: Values) -> tuple[Team, Run | None, Recipe, list[str]]:
    if sum(name in values for name in ("example", "from_run", "like_run")) > 1:
        raise InvalidArgumentError("Give only one of example, from_run and like_run.")
    previous, like = (_earlier_run(actor, values.get(name)) for name in ("from_run", "like_run"))
    if previous and TextSearch.objects.filter(pk=previous.pk, goes_on=True).exists():
        raise InvalidArgumentError(
            f"Run {previous.pk} is in an automatic chain, which launches its next round."
        )
    earlier = previous or like
    team = earlier.team if earlier else choose_team(actor, Role.MEMBER, values.get("team", ""))
    return team, previous, *composing.compose(actor, team, values, previous, like)


def _earlier_run(actor: User, run_id: int | None) -> Run | None:
    if run_id is None:
        return None
    if not (run := Run.visible_to(actor).filter(pk=run_id).first()):
        raise InvalidArgumentError(f"There is no run {run_id} in your teams.")
    require_role(actor, run.team, Role.MEMBER)
    return run


def adopt(*, actor: User, values: Values) -> Run:
    team, station = _station(actor, values)
    try:
        remote = station.job(values["job_id"])
    except NotFoundError:
        raise InvalidArgumentError(f"{station.address} has no job {values['job_id']}.") from None
    with transaction.atomic():
        connection = composing.choose_station(actor, team, values)
        return magnus.adopt(actor=actor, team=team, name=values["name"], connection=connection, remote=remote)


def evaluators(*, actor: User, values: Values) -> list[Blueprint]:
    return blueprints.evaluators(_station(actor, values)[1])


def register(*, actor: User, values: Values) -> str:
    """Make a blueprint from a Python evaluator, and save it on the station. Returns its code."""
    team, station = _station(actor, values)
    composing.require_evaluate(values["evaluator"])
    code = generating.blueprint_code(
        blueprint_id=values["blueprint_id"],
        evaluator=values["evaluator"],
        seconds=values["timeout"] or Recipe().timeout,
        image=values["image"] or generating.IMAGE,
        repository=values["repository"] or generating.REPOSITORY,
    )
    generating.register(station, values["blueprint_id"], code, overwrite=values["overwrite"])
    audit(actor, "blueprint.register", values["blueprint_id"], team=team, detail=station.address)
    return code


@transaction.atomic
def _station(actor: User, values: Values) -> tuple[Team, Station]:
    team = choose_team(actor, Role.MEMBER, values["team"])
    station = Station.of(composing.choose_station(actor, team, values))
    transaction.set_rollback(True)
    return team, station
