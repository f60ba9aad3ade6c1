from django.http import HttpResponseBase
from django.urls import path

from portal.forms import cleaned
from portal.pages.base import PageRequest, find, page
from runs.models import Run
from runs.takeaway import exports, report, winner


@page
def export_runs(request: PageRequest) -> HttpResponseBase:
    return exports.export_runs(request.user, cleaned(exports.RunExportQuery(request.GET)))


@page
def export_candidates(request: PageRequest, pk: int) -> HttpResponseBase:
    return exports.export_candidates(
        find(Run, request, pk), cleaned(exports.CandidateExportQuery(request.GET))
    )


@page
def download_report(request: PageRequest, pk: int) -> HttpResponseBase:
    return report.download(find(Run, request, pk))


@page
def download_winner(request: PageRequest, pk: int) -> HttpResponseBase:
    return winner.download(find(Run, request, pk), **cleaned(winner.WinnerQuery(request.GET)))


urlpatterns = [
    path("runs/export/", export_runs, name="runs-export"),
    path("runs/<int:pk>/export/candidates/", export_candidates, name="run-export"),
    path("runs/<int:pk>/export/report/", download_report, name="run-report"),
    path("runs/<int:pk>/export/winner/", download_winner, name="run-winner"),
]
