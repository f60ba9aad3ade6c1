from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from portal.errors import NotAllowedError, SkerryError
from portal.forms import AddressForm, ConnectionForm, NewConnectionForm, team_field
from portal.models import ApprovedAddress, Connection, Role
from portal.pages.base import PageRequest, bind, crumbs_to, find, form_page, page
from portal.services import access, connections


@page
def new_connection(request: PageRequest) -> HttpResponse:
    def create(values: dict[str, Any]) -> Connection:
        values["team"] = access.choose_team(request.user, Role.OWNER, values["team"])
        return connections.create_connection(actor=request.user, **values)

    form = bind(request, NewConnectionForm)
    form.fields["team"] = team_field(request.user, Role.OWNER)
    return form_page(
        request, form, create, title="New connection", submit="Save", crumbs=crumbs_to(Connection)
    )


@page
def connection(request: PageRequest, pk: int) -> HttpResponse:
    connection = find(Connection, request, pk)
    return form_page(
        request,
        bind(request, ConnectionForm, initial=ConnectionForm.values_of(connection)),
        lambda values: connections.update_connection(actor=request.user, connection=connection, **values),
        title=connection.name,
        submit="Save",
        done="The connection is saved.",
        template="portal/connection.html",
        crumbs=crumbs_to(Connection),
        connection=connection,
        approved=connections.is_approved(connection),
        is_member=access.has_role(request.user, connection.team, Role.MEMBER),
        is_owner=access.has_role(request.user, connection.team, Role.OWNER),
    )


@page
@require_POST
def try_connection(request: PageRequest, pk: int) -> HttpResponse:
    connection = find(Connection, request, pk)
    try:
        messages.success(request, connections.try_connection(actor=request.user, connection=connection))
    except NotAllowedError:
        raise
    except SkerryError as error:
        messages.error(request, f"{error} {error.remedy}")
    return redirect(connection)


@page
def delete_connection(request: PageRequest, pk: int) -> HttpResponse:
    connection = find(Connection, request, pk)

    def delete(values: dict[str, Any]) -> str:
        connections.delete_connection(actor=request.user, connection=connection)
        return "admin:portal_connection_changelist"

    return form_page(
        request,
        bind(request, forms.Form),
        delete,
        title="Delete",
        submit="Delete the connection",
        done="The connection is deleted.",
        intro="Its key is erased, and runs that use it can no longer be resumed or continued.",
        crumbs=crumbs_to(Connection, connection),
    )


@page
def addresses(request: PageRequest) -> HttpResponse:
    access.require_site_admin(request.user)

    def approve(values: dict[str, Any]) -> str:
        connections.approve_address(actor=request.user, **values)
        return "addresses"

    shared = Connection.visible_to(request.user).select_related("team")
    return form_page(
        request,
        bind(request, AddressForm),
        approve,
        title="Approved addresses",
        submit="Approve",
        done="The address is approved.",
        template="portal/addresses.html",
        addresses=ApprovedAddress.objects.select_related("approved_by"),
        waiting=[connection for connection in shared if not connections.is_approved(connection)],
    )


@page
@require_POST
def withdraw_address(request: PageRequest, pk: int) -> HttpResponse:
    access.require_site_admin(request.user)
    connections.withdraw_address(actor=request.user, approved=get_object_or_404(ApprovedAddress, pk=pk))
    return redirect("addresses")
