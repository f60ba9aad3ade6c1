from typing import Any

from django.http import HttpResponse

from portal.forms import MemberForm, NameForm
from portal.models import Role, Team
from portal.pages.base import PageRequest, bind, crumbs_to, find, form_page, page
from portal.services import access, teams


@page
def new_team(request: PageRequest) -> HttpResponse:
    access.require_site_admin(request.user)
    return form_page(
        request,
        bind(request, NameForm),
        lambda values: teams.create_team(actor=request.user, **values),
        title="New team",
        submit="Create",
        crumbs=crumbs_to(Team),
    )


@page
def team(request: PageRequest, pk: int) -> HttpResponse:
    team = find(Team, request, pk)

    def set_role(values: dict[str, Any]) -> Team:
        teams.set_role(actor=request.user, team=team, **values)
        return team

    return form_page(
        request,
        bind(request, MemberForm),
        set_role,
        title=team.name,
        submit="Save",
        done="The team is updated.",
        template="portal/team.html",
        crumbs=crumbs_to(Team),
        memberships=team.memberships.select_related("user").order_by("user__username"),
        is_owner=access.has_role(request.user, team, Role.OWNER),
    )
