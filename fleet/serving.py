"""Which connection serves a model, and who may spend on it."""

from collections.abc import Iterable, Sequence
from typing import Any

from fleet.money import spending
from fleet.plan import Model, Plan
from fleet.providers.base import providers
from portal.errors import AuthError, InvalidArgumentError
from portal.models import Connection, Team, User
from portal.registries import connection_kinds
from portal.services import connections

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
    models, private = list[Model](), dict[str, Connection]()
    for name in dict.fromkeys(names):
        is_built_in = name in providers and not providers[name].connection_kind and len(names) > 1
        is_apart = is_built_in or (models and _is_elsewhere(actor, team, name, where.get("connection")))
        model = choose_model(actor=actor, team=team, model=name, **({} if is_apart else where))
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


def _is_elsewhere(actor: User, team: Team, name: str, connection: int | None) -> bool:
    """The connection that was chosen for the first model need not be the others' too."""
    stored = Connection.visible_to(actor).filter(team=team)
    listing = [each.pk for each in stored if name in each.model_names]
    return bool(connection and listing and connection not in listing)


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
