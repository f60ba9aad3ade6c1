import math
from collections.abc import Iterable, Sequence
from typing import Any

from django.db import transaction

from fleet import endings
from fleet.forms import MOST_CANDIDATES, caps_with
from fleet.models import Evaluator, Search
from fleet.money import spending
from fleet.plan import Model, Plan
from fleet.providers.base import providers
from fleet.trust import reviewing
from portal import leases
from portal.celery import Queue, nudge
from portal.errors import AuthError, InvalidArgumentError
from portal.models import Connection, Team, User
from portal.registries import connection_kinds
from portal.services import connections
from runs.models import ACTIVE, Run, RunState
from runs.recorder import Recorder
from runs.services import create_run

BACKEND = "fleet"
DEFAULT_PROVIDER = "openai"


def choose_model(
    *,
    actor: User,
    team: Team,
    model: str,
    connection: int | None = None,
    base_url: str = "",
    api_key: str = "",
    save_connection: bool = False,
) -> Model:
    """Find where a model is served. Takes the values of fleet.forms.ModelForm."""
    by_kind = {provider.connection_kind: name for name, provider in providers.items()}
    stored = list(Connection.visible_to(actor).filter(team=team, kind__in=[kind for kind in by_kind if kind]))
    if not model:
        built_in = [name for name, provider in providers.items() if not provider.connection_kind]
        offered = sorted({name for each in stored for name in each.model_names}) + built_in
        raise InvalidArgumentError(
            f"Choose a model (--model), such as {', '.join(offered[-20:])}. "
            "The tuner is no language model: it only changes numbers.",
            models=offered,
        )
    if connection is None and model in providers and not providers[model].connection_kind:
        return Model(label=model, name=model, provider=model)
    # A key that merely happens to be exported must not send the team's own model's prompts to OpenAI.
    is_served_by_team = any(model in each.model_names and not _is_vendors(each) for each in stored)
    if connection is None and (base_url or (api_key and not is_served_by_team)):
        chosen = connections.connection_for_launch(
            actor=actor,
            team=team,
            kind=DEFAULT_PROVIDER,
            address=base_url,
            key=api_key,
            save=save_connection,
            model_names=[model],
        )
    else:
        chosen = _stored_connection(stored, model, connection)
    credentials = connections.credentials(chosen)
    if not credentials.key and _is_vendors(chosen):
        raise AuthError(
            f"{chosen.address} needs a key. Set OPENAI_API_KEY, or store one in a connection.", needs_key=True
        )
    return Model(label=model, name=model, provider=by_kind[chosen.kind], connection=chosen.pk)


def choose_models(
    *, actor: User, team: Team, names: Sequence[str], prices: dict[str, Any], **where: Any
) -> list[Model]:
    """Models at one address share the key that came with the launch, and `prices` go with that key."""
    models, private = [], dict[str, Connection]()
    for name in dict.fromkeys(names):
        is_built_in = name in providers and not providers[name].connection_kind and len(names) > 1
        model = choose_model(actor=actor, team=team, model=name, **({} if is_built_in else where))
        if own := Connection.objects.filter(pk=model.connection or 0, private_to=actor).first():
            if (first := private.setdefault(own.address, own)) != own:
                own.delete()
            model = model.model_copy(update={"connection": first.pk})
        models.append(model)
    if prices and not private:
        raise InvalidArgumentError(
            "--price goes with a key of your own. A team's prices are on its connection."
        )
    Connection.objects.filter(pk__in=[each.pk for each in private.values()]).update(prices=prices)
    return models


def require_prices(team: Team, plan: Plan) -> None:
    if plan.caps.max_cost or team.monthly_budget is not None:
        for model, price in spending.prices_of(plan.models).items():
            spending.require_price(model, price)


def _is_vendors(connection: Connection) -> bool:
    return connection.address == connection_kinds[connection.kind].vendor_address


def address_of(model: Model) -> str | None:
    return Connection.objects.filter(pk=model.connection or 0).values_list("address", flat=True).first()


def credentials_of(model: Model) -> connections.Credentials:
    if not (connection := Connection.objects.filter(pk=model.connection or 0).first()):
        raise InvalidArgumentError(f"The connection that served {model.label} has been deleted.")
    return connections.credentials(connection)


def require_may_spend(actor: User, models: Iterable[Model]) -> None:
    for connection in Connection.objects.filter(pk__in=[model.connection or 0 for model in models]):
        connections.require_may_spend(actor, connection)


def _stored_connection(stored: list[Connection], model: str, wanted: int | None) -> Connection:
    if wanted is not None:
        found = [each for each in stored if each.pk == wanted]
        if not found:
            raise InvalidArgumentError(f"The team has no model connection {wanted}.")
    else:
        found = [each for each in stored if model in each.model_names] or [
            s for s in stored if not s.model_names
        ]
    if len(found) > 1:
        listed = ", ".join(f"{each.pk} ({each.name})" for each in found)
        raise InvalidArgumentError(
            f"Several connections may offer {model}. Choose one (--connection): {listed}."
        )
    if not found:
        raise AuthError(
            f"No connection of the team offers {model}. Add one, or set OPENAI_API_KEY and OPENAI_BASE_URL.",
            needs_key=True,
        )
    return found[0]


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
