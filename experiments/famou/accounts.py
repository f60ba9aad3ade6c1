"""Which Famou account a request is for, and what the account holds."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from django.db import transaction
from django.db.models import Max, QuerySet
from django.utils import timezone

from experiments.famou import configs, replies
from experiments.famou.cloud import VENDOR_ADDRESS, Cloud
from experiments.famou.models import BACKEND, Allowance, CloudExperiment
from portal.errors import AuthError, InvalidArgumentError
from portal.models import Connection, Role, Team, User
from portal.registries import ConnectionKind
from portal.services import connections
from portal.services.access import audit, require_role

EXPIRY_WARNING = timedelta(days=7)


def stored_connections(user: User) -> QuerySet[Connection]:
    return Connection.visible_to(user).filter(kind=BACKEND).select_related("team")


def choose(actor: User, team: Team, values: dict[str, Any]) -> Connection:
    """Takes the values of forms.AccountForm. A key that came with them is stored."""
    require_role(actor, team, Role.MEMBER)
    wanted = values.get("connection")
    if wanted is None and (values.get("base_url") or values.get("api_key")):
        return connections.connection_for_launch(
            actor=actor,
            team=team,
            kind=BACKEND,
            address=values["base_url"],
            key=values["api_key"],
            save=values.get("save_connection", False),
        )
    found = [c for c in stored_connections(actor).filter(team=team) if wanted in (None, c.pk)]
    if len(found) > 1:
        listed = ", ".join(f"{each.pk} ({each.name})" for each in found)
        raise InvalidArgumentError(
            f"The team has several Famou connections. Choose one (--connection): {listed}."
        )
    if not found and wanted:
        raise InvalidArgumentError(f"The team has no Famou connection {wanted}.")
    if not found:
        raise AuthError("The team has no Famou connection. Add one, or set FAMOU_API_KEY.", needs_key=True)
    return found[0]


@dataclass(frozen=True)
class Visit:
    cloud: Cloud
    most_evaluation_hours: int


@transaction.atomic
def visit(actor: User, team: Team, values: dict[str, Any]) -> Visit:
    """As `choose`, for a look that must keep no key."""
    connection = choose(actor, team, values)
    found = Visit(Cloud(connections.credentials(connection)), most_evaluation_hours(connection))
    transaction.set_rollback(True)
    return found


def cloud_of(experiment: CloudExperiment) -> Cloud:
    connection = experiment.connection
    if connection is None:
        raise AuthError("The run's Famou connection was deleted. Add one, and adopt the experiment again.")
    if connection.address != experiment.address:
        raise AuthError(f"The connection {connection} no longer points to {experiment.address}.")
    return Cloud(connections.credentials(connection))


class Clouds:
    """As `cloud_of` for a batch of experiments, checking and decrypting each connection once."""

    def __init__(self) -> None:
        self._credentials: dict[tuple[int | None, str], connections.Credentials] = {}

    def of(self, experiment: CloudExperiment) -> Cloud:
        key = (experiment.connection_id, experiment.address)
        if key not in self._credentials:
            self._credentials[key] = cloud_of(experiment).credentials
        return Cloud(self._credentials[key])


def most_evaluation_hours(connection: Connection) -> int:
    """A key that came with a launch has the limit of the team's connections to the same address."""
    peers = {"connection__team": connection.team_id, "connection__address": connection.address}
    allowances = Allowance.objects.filter(**peers if connection.private_to_id else {"connection": connection})
    return (
        allowances.aggregate(most=Max("evaluation_wait_hours"))["most"] or configs.USUAL_MOST_EVALUATION_HOURS
    )


@transaction.atomic
def set_allowance(*, actor: User, connection: Connection, evaluation_wait_hours: int) -> None:
    require_role(actor, connection.team, Role.OWNER)
    Allowance.objects.update_or_create(
        {"evaluation_wait_hours": evaluation_wait_hours}, connection=connection
    )
    audit(
        actor, "connection.allowance", connection, team=connection.team, detail=f"{evaluation_wait_hours} h"
    )


def describe(found: Visit) -> dict[str, Any]:
    """The account, with every figure and date as the cloud gave it."""
    account = found.cloud.ask(replies.Account, lambda sdk: sdk.account_info())
    held = account.credits_breakdown
    subscription = [held.subscription] if held.subscription else []
    kinds = {"subscription": subscription, "package": held.package, "gifted": held.gifted}
    credits = [{"kind": kind, **each.model_dump()} for kind, some in kinds.items() for each in some]
    expiring = [
        f"{each['plan_name'] or each['kind']} expires on {each['expire_at']}."
        for each in credits
        if (at := read_time(each["expire_at"])) and timedelta(0) < at - timezone.now() <= EXPIRY_WARNING
    ]
    return {
        **account.model_dump(exclude={"credits_breakdown"}),
        "credits": credits,
        "most_evaluation_wait_hours": found.most_evaluation_hours,
        "warnings": [*expiring, *found.cloud.warnings],
    }


def read_time(text: str) -> datetime | None:
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _test(connection: Connection) -> str:
    user = Cloud(connections.credentials(connection)).ask(replies.Account, lambda sdk: sdk.login())
    return f"Famou knows this key as {user.user_name or user.user_id}."


CONNECTION_KIND = ConnectionKind("Famou", _test, VENDOR_ADDRESS)
