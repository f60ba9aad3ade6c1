from django.http import HttpResponse
from django.shortcuts import render
from django.urls import include, path

from fleet import status
from portal.pages.base import PageRequest, find, page, show
from runs.models import Run


@page
def fleet(request: PageRequest) -> HttpResponse:
    return show(request, "fleet/fleet.html", "Fleet", fleet=status.status(request.user))


@page
def waiting(request: PageRequest, pk: int) -> HttpResponse:
    """A run's page is redrawn when the run changes, which it does not once its workers are gone."""
    run = find(Run, request, pk)
    return render(request, "fleet/_waiting.html", {"run": run, "shown": status.banner(run)})


urlpatterns = [
    path("", include("fleet.money.pages")),
    path("fleet/", fleet, name="fleet"),
    path("fleet/runs/<int:pk>/", waiting, name="run-waiting"),
]
