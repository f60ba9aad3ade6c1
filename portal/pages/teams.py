from typing import Any

from django.http import HttpResponse

from portal.forms import MemberForm, NameForm
from portal.models import Role, Team
from portal.pages.base import PageRequest, bind, crumbs_to, find, form_page, page, paged, show
from portal.pages.lists import filters_of
from portal.services import access, invitations, teams
from portal.trail import TrailQuery, matching_entries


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
    is_owner = access.has_role(request.user, team, Role.OWNER)

    def set_role(values: dict[str, Any]) -> Team | str:
        teams.set_role(actor=request.user, team=team, **values)
        return team if access.has_role(request.user, team, Role.VIEWER) else "admin:portal_team_changelist"

    return form_page(
        request,
        bind(request, MemberForm),
        set_role,
        title=team.name,
        submit="Add",
        done="The team is updated.",
        template="portal/team.html",
        crumbs=crumbs_to(Team),
        team=team,
        roles=Role.choices,
        memberships=team.memberships.select_related("user").order_by("user__username"),
        invitations=invitations.pending(team) if is_owner else (),
        is_owner=is_owner,
    )


@page
def audit_trail(request: PageRequest) -> HttpResponse:
    context = filters_of(request, TrailQuery)
    rows = matching_entries(request.user, context["query"]) if context["query"] else []
    listed = paged(request, rows)
    return show(
        request,
        "portal/trail.html",
        "Audit trail",
        page=listed,
        teams=Team.visible_to(request.user),
        **context,
    )
