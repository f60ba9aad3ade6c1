from typing import Any

from django import forms
from django.contrib import auth, messages
from django.contrib.auth.forms import UserCreationForm
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from portal.errors import InvalidArgumentError
from portal.forms import InviteForm
from portal.models import Role, Team, User
from portal.pages.base import PageRequest, bind, crumbs_to, find, form_page, page, show
from portal.services import access, invitations


class NewcomerForm(UserCreationForm[User]):
    class Meta:
        model = User
        fields = ("username",)
        labels = {"username": "User name"}


@page
def invite(request: PageRequest, pk: int) -> HttpResponse:
    team = find(Team, request, pk)
    access.require_role(request.user, team, Role.OWNER)
    title, crumbs = "Invite someone", crumbs_to(Team, team)

    def create(values: dict[str, Any]) -> HttpResponse:
        invitation, path = invitations.invite(actor=request.user, team=team, **values)
        link = request.build_absolute_uri(path)
        return show(request, "portal/invited.html", title, crumbs, invitation=invitation, link=link)

    form = bind(request, InviteForm)
    intro = "You get a link to send. It lets one person in, with their account or a new one."
    return form_page(request, form, create, title=title, submit="Make the link", intro=intro, crumbs=crumbs)


@page
@require_POST
def revoke(request: PageRequest, pk: int, invitation_id: int) -> HttpResponse:
    team = find(Team, request, pk)
    invitations.revoke(actor=request.user, team=team, invitation_id=invitation_id)
    messages.success(request, "The invitation is revoked.")
    return redirect(team)


@never_cache
def join(request: HttpRequest, secret: str) -> HttpResponse:
    """Opening the link changes nothing, since chat programs and mail scanners open links too."""
    user = request.user if isinstance(request.user, User) else None
    try:
        invitation = invitations.usable(secret)
    except InvalidArgumentError as error:
        messages.error(request, str(error))
        return redirect("admin:portal_team_changelist" if user else "admin:login")
    form: Any = bind(request, forms.Form if user else NewcomerForm)

    def accept(values: dict[str, Any]) -> str:
        joining = user or form.save(commit=False)
        invitations.accept(user=joining, secret=secret)
        if not user:
            auth.login(request, joining, backend="django.contrib.auth.backends.ModelBackend")
        return "admin:index"

    return form_page(
        request,
        form,
        accept,
        title=f"Join {invitation.team}",
        submit=f"Join as {user}" if user else "Make my account and join",
        done=f"Welcome to {invitation.team}.",
        template="portal/join.html",
        invitation=invitation,
    )
