from typing import Any

from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.urls import path, reverse
from django.views.decorators.http import require_POST

from experiments.famou import accounts, adopting, forms, reading
from portal.errors import SkerryError
from portal.forms import cleaned
from portal.models import Connection, Role
from portal.pages.base import PageRequest, bind, find, form_page, page, paged, show
from portal.services.access import has_role, require_role, teams_where
from runs.models import Run

STATUSES = ("DRAFT", "CREATED", "RUNNING", "PAUSING", "PAUSED", "COMPLETED", "FAILED", "CANCELLED")


def _usable(request: PageRequest) -> list[Connection]:
    return list(
        accounts.stored_connections(request.user).filter(team__in=teams_where(request.user, Role.MEMBER))
    )


def _connection(request: PageRequest, pk: int, role: Role = Role.MEMBER) -> Connection:
    connection = get_object_or_404(accounts.stored_connections(request.user), pk=pk)
    require_role(request.user, connection.team, role)
    return connection


@page
def start(request: PageRequest) -> HttpResponse:
    if usable := _usable(request):
        return redirect("famou-account", usable[0].pk)
    return show(request, "famou/account.html", "Famou")


@page
def account(request: PageRequest, pk: int) -> HttpResponse:
    connection = _connection(request, pk)
    values = {"connection": pk, "status": request.GET.get("status", "")}
    context: dict[str, Any] = {}
    try:
        context["account"] = accounts.describe(accounts.visit(request.user, connection.team, values))
        context["page"] = paged(
            request, adopting.listing(actor=request.user, team=connection.team, values=values)
        )
    except SkerryError as error:
        context["problem"] = error
    return show(
        request,
        "famou/account.html",
        "Famou",
        connection=connection,
        connections=_usable(request),
        statuses=STATUSES,
        is_owner=has_role(request.user, connection.team, Role.OWNER),
        **context,
    )


@page
@require_POST
def adopt(request: PageRequest, pk: int) -> HttpResponse:
    team = _connection(request, pk).team
    values = cleaned(forms.AdoptForm({"connection": pk, "exp_id": request.POST.get("exp_id")}))
    return redirect(adopting.adopt(actor=request.user, team=team, values=values))


@page
def allowance(request: PageRequest, pk: int) -> HttpResponse:
    connection, back = _connection(request, pk, Role.OWNER), reverse("famou-account", args=[pk])

    def save(values: dict[str, Any]) -> str:
        accounts.set_allowance(actor=request.user, connection=connection, **values)
        return back

    initial = {"evaluation_wait_hours": accounts.most_evaluation_hours(connection)}
    form = bind(request, forms.AllowanceForm, initial=initial)
    return form_page(
        request, form, save, title=f"Limit of {connection}", submit="Save", crumbs=[("Famou", back)]
    )


@page
def report(request: PageRequest, pk: int) -> HttpResponseBase:
    return reading.report(find(Run, request, pk))


@page
def log(request: PageRequest, pk: int) -> HttpResponseBase:
    return reading.log_file(find(Run, request, pk))


urlpatterns = [
    path("famou/", start, name="famou"),
    path("famou/<int:pk>/", account, name="famou-account"),
    path("famou/<int:pk>/adopt/", adopt, name="famou-adopt"),
    path("famou/<int:pk>/limit/", allowance, name="famou-allowance"),
    path("runs/<int:pk>/famou/report/", report, name="famou-report"),
    path("runs/<int:pk>/famou/log/", log, name="famou-log"),
]
