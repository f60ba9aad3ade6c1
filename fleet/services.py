from collections.abc import Iterable
from typing import Any

from django.db import transaction

from fleet.forms import MOST_CANDIDATES
from fleet.models import Evaluator, Search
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
    run = recorder.run
    require_may_spend(actor, run.search.plan.models)
    more = values["candidates"] or values["iterations"] * run.search.plan.islands
    leases.revoke(lease_name(run.pk))  # a failed run may still be waiting for answers, under the old budget
    run.planned = max(run.candidate_count + run.search.jobs.count(), len(run.search.plan.seeds)) + more
    if run.planned > 2 * MOST_CANDIDATES:
        raise InvalidArgumentError(f"A run can have at most {2 * MOST_CANDIDATES:,} candidates.")
    recorder.set_state(RunState.QUEUED, f"Continued by {actor} for {more:,} more candidates.")
    _wake(run.pk)


def lease_name(run_id: int) -> str:
    return f"search:{run_id}"


def sweep() -> None:
    carried = leases.held_names("search:")
    for run_id in Run.objects.filter(backend=BACKEND, state__in=ACTIVE).values_list("pk", flat=True):
        if lease_name(run_id) not in carried:
            _wake(run_id)


def _wake(run_id: int) -> None:
    nudge(Queue.SEARCH, "fleet.search", run_id)
