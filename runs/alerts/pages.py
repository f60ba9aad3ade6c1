from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import path, reverse
from django.views.decorators.http import require_POST

from portal.errors import SkerryError
from portal.forms import cleaned
from portal.models import Role
from portal.pages.base import PageRequest, bind, find, form_page, page, paged, show
from portal.services.access import require_site_admin, teams_where
from runs.alerts import forms, services
from runs.alerts.models import Alert, Destination, Kind


@page
def alerts(request: PageRequest) -> HttpResponse:
    query = cleaned(forms.AlertsQuery(request.GET))
    return show(
        request,
        "alerts/alerts.html",
        "Alerts",
        page=paged(request, forms.matching(request.user, **query)),
        kinds=Kind.choices,
        query=query,
        own_teams=set(teams_where(request.user, Role.MEMBER).values_list("pk", flat=True)),
        undelivered=Destination.failing_for(request.user).exists(),
    )


@page
@require_POST
def dismiss(request: PageRequest, pk: int) -> HttpResponse:
    services.dismiss(actor=request.user, alert=find(Alert, request, pk))
    return redirect("home" if request.GET.get("from") == "home" else "alerts")


@page
def destinations(request: PageRequest) -> HttpResponse:
    rows = services.destinations(request.user)
    crumbs = [("Alerts", reverse("alerts"))]
    return show(request, "alerts/destinations.html", "Destinations", crumbs, destinations=rows)


def _destination(request: PageRequest, pk: int) -> Destination:
    return get_object_or_404(services.destinations(request.user), pk=pk)


@page
def edit_destination(request: PageRequest, pk: int | None = None) -> HttpResponse:
    require_site_admin(request.user)
    destination = Destination() if pk is None else _destination(request, pk)
    return form_page(
        request,
        bind(request, forms.DestinationForm, initial=forms.DestinationForm.values_of(destination)),
        lambda values: services.save_destination(actor=request.user, destination=destination, **values),
        title=destination.name or "New destination",
        submit="Save",
        crumbs=[("Alerts", reverse("alerts")), ("Destinations", reverse("destinations"))],
    )


@page
@require_POST
def try_destination(request: PageRequest, pk: int) -> HttpResponse:
    destination = _destination(request, pk)
    try:
        messages.success(request, services.try_destination(actor=request.user, destination=destination))
    except SkerryError as error:
        messages.error(request, str(error))
    return redirect("destinations")


@page
@require_POST
def delete_destination(request: PageRequest, pk: int) -> HttpResponse:
    services.delete_destination(actor=request.user, destination=_destination(request, pk))
    return redirect("destinations")


urlpatterns = [
    path("alerts/", alerts, name="alerts"),
    path("alerts/<int:pk>/dismiss/", dismiss, name="alert-dismiss"),
    path("destinations/", destinations, name="destinations"),
    path("destinations/new/", edit_destination, name="destination-new"),
    path("destinations/<int:pk>/", edit_destination, name="destination"),
    path("destinations/<int:pk>/test/", try_destination, name="destination-test"),
    path("destinations/<int:pk>/delete/", delete_destination, name="destination-delete"),
]
