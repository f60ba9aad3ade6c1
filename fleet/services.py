"""Launching a search on the fleet, and stopping and starting it."""

import math
from typing import Any

from django.db import transaction

from fleet import endings
from fleet.forms import MOST_CANDIDATES, caps_with
from fleet.models import Evaluator, Search
from fleet.plan import Plan
from fleet.serving import require_may_spend, require_prices
from fleet.trust import reviewing
from portal import leases
from portal.celery import Queue, nudge
from portal.errors import InvalidArgumentError
from portal.models import Connection, Team, User
from portal.services import connections
from runs.models import ACTIVE, Run, RunState
from runs.recorder import Recorder
from runs.services import create_run

BACKEND = "fleet"


@transaction.atomic
def launch(
    *,
    actor: User,
    team: Team,
    name: str,
    evaluator: Evaluator,
    plan: Plan,
    budget: int,
) -> Run:
    require_prices(team, plan)
    run = create_run(actor=actor, team=team, name=name, backend=BACKEND, planned=len(plan.seeds) + budget)
    Search.objects.create(run=run, evaluator=evaluator, stored_plan=plan.model_dump())
    reviewing.enrol(run, evaluator)
    _wake(run.pk)
    return run


def pause(recorder: Recorder, actor: User, values: dict[str, Any]) -> None:
    recorder.set_state(RunState.PAUSED, f"Paused by {actor}.")


def resume(recorder: Recorder, actor: User, values: dict[str, Any]) -> None:
    require_may_spend(actor, recorder.run.search.plan.models)
    recorder.set_state(RunState.QUEUED, f"Resumed by {actor}.")
    recorder.run.backend_status = ""
    _wake(recorder.run.pk)


def replace_key(recorder: Recorder, actor: User, values: dict[str, Any]) -> None:
    ids = [model.connection or 0 for model in recorder.run.search.plan.models]
    match list(Connection.objects.filter(pk__in=ids, private_to=actor)):
        case [private]:
            connections.replace_private_key(actor=actor, connection=private, key=values["api_key"])
        case []:
            raise InvalidArgumentError(
                "This run uses no key of yours. Edit the team's connection, and resume."
            )
        case _:
            raise InvalidArgumentError("This run uses several keys of yours, so launch it again instead.")
    resume(recorder, actor, values)


def cancel(recorder: Recorder, actor: User, values: dict[str, Any]) -> None:
    leases.revoke(lease_name(recorder.run.pk))  # which ends the calls under way
    recorder.run.search.jobs.all().delete()  # and this, the evaluations
    recorder.set_state(RunState.CANCELLED, f"Cancelled by {actor}.")


def extend(recorder: Recorder, actor: User, values: dict[str, Any]) -> None:
    run, search = recorder.run, recorder.run.search
    require_may_spend(actor, search.plan.models)
    done = max(run.candidate_count + search.jobs.count(), len(search.plan.seeds))
    more = values.get("candidates") or (values.get("iterations") or 0) * search.plan.islands
    more = more or (run.planned or 0) - done
    if more <= 0:
        raise InvalidArgumentError("Give either iterations or candidates.")
    if done + more > 2 * MOST_CANDIDATES:
        raise InvalidArgumentError(f"A run can have at most {2 * MOST_CANDIDATES:,} candidates.")
    before = search.plan.caps
    replan(recorder, caps=caps_with(before, values), patient_from=run.candidate_count - 1)
    stopped_by = {"cost cap": "max_cost", "token cap": "max_total_tokens"}.get(run.backend_status)
    if stopped_by and (getattr(search.plan.caps, stopped_by) or math.inf) <= getattr(before, stopped_by):
        raise InvalidArgumentError(f"The run has met its {run.backend_status}. Raise or lift {stopped_by}.")
    if ending := endings.reached(search.plan, run, search.seconds_run):
        raise InvalidArgumentError(f"{ending.reason} Raise it or lift it to go on.")
    leases.revoke(lease_name(run.pk))  # a failed run may still be waiting for answers, under the old budget
    run.planned, run.backend_status = done + more, ""
    recorder.set_state(RunState.QUEUED, f"Continued by {actor} for {more:,} more candidates.")
    _wake(run.pk)


def replan(recorder: Recorder, **changes: Any) -> None:
    """The driver notices before it next stores anything."""
    search = recorder.run.search
    search.plan = search.plan.model_copy(update=changes)
    search.stored_plan = search.plan.model_dump()
    search.save(update_fields=["stored_plan"])
    recorder.run.steered += 1
    if "caps" in changes:
        require_prices(recorder.run.team, search.plan)


def lease_name(run_id: int) -> str:
    return f"search:{run_id}"


def sweep() -> None:
    carried = leases.held_names("search:")
    for run_id in Run.objects.filter(backend=BACKEND, state__in=ACTIVE).values_list("pk", flat=True):
        if lease_name(run_id) not in carried:
            _wake(run_id)


def _wake(run_id: int) -> None:
    nudge(Queue.SEARCH, "fleet.search", run_id)
