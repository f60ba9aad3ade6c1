from django.http import HttpResponse
from django.urls import path

from experiments.rescoring import services
from experiments.rescoring.forms import RescorePageForm
from portal.models import Role
from portal.pages.base import PageRequest, bind, crumbs_to, find, form_page, page
from portal.services.access import require_role
from runs.models import Run


@page
def rescore(request: PageRequest, pk: int) -> HttpResponse:
    run = find(Run, request, pk)
    require_role(request.user, run.team, Role.MEMBER)
    return form_page(
        request,
        bind(request, RescorePageForm, run=run),
        lambda values: services.rescore(actor=request.user, run=run, **values),
        title="Re-score",
        submit="Re-score",
        intro="Your workers score this run's best candidates with an experiment's evaluator. "
        "The run's own scores and ranks stay as they are.",
        crumbs=crumbs_to(Run, run),
    )


urlpatterns = [path("runs/<int:pk>/rescores/new/", rescore, name="run-rescore")]
