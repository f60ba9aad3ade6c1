from django.http import HttpResponse
from django.urls import path

from fleet.money import spending
from fleet.money.forms import BudgetForm
from portal.models import Role, Team
from portal.pages.base import PageRequest, bind, find, form_page, page, show
from portal.services.access import require_role, teams_where


@page
def overview(request: PageRequest) -> HttpResponse:
    owned = set(teams_where(request.user, Role.OWNER).values_list("pk", flat=True))
    return show(
        request, "fleet/spending.html", "Spending", accounts=spending.accounts(request.user), owned=owned
    )


@page
def budget(request: PageRequest, pk: int) -> HttpResponse:
    team = find(Team, request, pk)
    require_role(request.user, team, Role.OWNER)

    def save(values: dict[str, float | None]) -> str:
        spending.set_budget(actor=request.user, team=team, **values)
        return "spending"

    form = bind(request, BudgetForm, initial={"monthly_budget": team.monthly_budget})
    return form_page(
        request, form, save, title=f"Budget of {team}", submit="Save", done="The budget is saved."
    )


urlpatterns = [
    path("spending/", overview, name="spending"),
    path("spending/<int:pk>/", budget, name="spending-budget"),
]
