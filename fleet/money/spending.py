"""What each team's model calls cost, month by month. Deleting a run refunds nothing."""

from collections.abc import Iterable, Sequence
from datetime import date

from django.db import transaction
from django.db.models import Prefetch, QuerySet
from django.utils import timezone

from fleet.models import Spending
from fleet.plan import Model
from portal import bulk
from portal.errors import InvalidArgumentError
from portal.models import Connection, Role, Team, User
from portal.prepared import planned
from portal.prices import Price
from portal.services.access import audit, require_role
from runs.models import ModelCall
from runs.recorder import add_known

LATEST_FIRST = Prefetch("spending", Spending.objects.order_by("-month"))


def this_month() -> date:
    return timezone.localdate().replace(day=1)


def prices_of(models: Iterable[Model]) -> dict[Model, Price | None]:
    """A key that came with a launch takes the prices that the team has for the same address."""
    wanted = list(models)
    connections = Connection.objects.in_bulk([model.connection for model in wanted if model.connection])

    def price(model: Model) -> Price | None:
        if not (own := connections.get(model.connection)):
            return None
        found = own.prices.get(model.name)
        if not found and own.private_to_id:
            shared = Connection.objects.filter(team=own.team_id, address=own.address, private_to=None)
            found = next((each.prices[model.name] for each in shared if model.name in each.prices), None)
        return Price(**found) if found else None

    return {model: price(model) for model in wanted}


def require_price(model: Model, price: Price | None) -> None:
    if model.connection and not price:
        raise InvalidArgumentError(
            f"{model.name} has no price, so its calls cannot be counted against a cap on cost or the team's "
            "budget. Give it one on its connection, or use --price with your own key. A free model's is 0."
        )


@transaction.atomic(savepoint=False)
def record(team_id: int, calls: Sequence[ModelCall]) -> None:
    if not calls:
        return
    costs = [call.cost for call in calls if call.cost is not None]
    month = locked_month(team_id)
    unpriced = month.unpriced_calls + len(calls) - len(costs)
    cost = add_known(month.cost, sum(costs) if costs else None)
    bulk.update(
        Spending, ["calls", "unpriced_calls", "cost"], [(month.calls + len(calls), unpriced, cost, month.pk)]
    )


def locked_month(team_id: int) -> Spending:
    month = this_month()
    if not (found := _locked(team_id, month)):
        Spending.objects.get_or_create(team_id=team_id, month=month)
        found = _locked(team_id, month)
    return found[0]


@planned
def _locked(team_id: int, month: date) -> QuerySet[Spending]:
    return Spending.objects.select_for_update().filter(team=team_id, month=month)


def accounts(user: User) -> list[tuple[Team, Spending | None]]:
    """Each of the user's teams, with this month's spending."""
    teams = Team.visible_to(user).prefetch_related(LATEST_FIRST)
    return [
        (team, next((it for it in team.spending.all() if it.month == this_month()), None)) for team in teams
    ]


@transaction.atomic
def set_budget(*, actor: User, team: Team, monthly_budget: float | None) -> None:
    require_role(actor, team, Role.OWNER)
    team.monthly_budget = monthly_budget
    team.save(update_fields=["monthly_budget"])
    audit(
        actor,
        "team.budget",
        team,
        team=team,
        detail="none" if monthly_budget is None else f"${monthly_budget:,g}",
    )
