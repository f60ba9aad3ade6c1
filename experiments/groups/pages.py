from typing import Any

from django.http import HttpResponse
from django.shortcuts import render
from django.urls import path

from experiments.groups import selectors, services
from experiments.groups.forms import GroupForm
from experiments.groups.models import Group
from experiments.models import Experiment
from experiments.pages import version_in
from portal.models import Role
from portal.pages.base import PageRequest, bind, crumbs_to, find, form_page, page, show
from portal.services.access import require_role
from runs.models import ACTIVE


@page
def new(request: PageRequest, pk: int) -> HttpResponse:
    version, confirmed = version_in(request, pk), request.POST.get("confirm", False)
    require_role(request.user, version.experiment.team, Role.MEMBER)
    return form_page(
        request,
        bind(request, GroupForm, initial={"name": version.experiment.name[:80]}),
        lambda values: services.launch(
            actor=request.user, version=version, values=values, confirmed=confirmed
        ),
        title="Launch a group",
        submit="Preview",
        intro="Run the experiment several times with each model, and compare their spread. "
        "Candidates, caps and concurrency are for each run.",
        crumbs=crumbs_to(Experiment, version),
    )


@page
def group(request: PageRequest, pk: int) -> HttpResponse:
    group = find(Group, request, pk)
    spreads = selectors.spreads(group)
    runs = [run for spread in spreads for run in spread.runs]
    scores = [run.best_score for run in runs if run.best_score is not None]
    low, high = min(scores, default=0), max(scores, default=0)

    def place(score: float | None) -> str:
        """Across the strip, in percent. Halved first, since a distance between floats can overflow."""
        share = ((score or 0) / 2 - low / 2) / (high / 2 - low / 2) if high > low else 0.5
        return f"{3 + 94 * share:.1f}%"

    strips = [
        (
            spread,
            place(spread.median),
            [(run, place(run.best_score)) for run in spread.runs if run.best_score is not None],
        )
        for spread in spreads
    ]
    context: dict[str, Any] = {
        "strips": strips,
        "runs": runs,
        "is_going": any(run.state in ACTIVE for run in runs),
    }
    if "HX-Request" in request.headers:
        return render(request, "groups/_spread.html", context)
    crumbs = crumbs_to(Experiment, group.experiment)
    return show(request, "groups/group.html", f"Group: {group.name}", crumbs, **context)


urlpatterns = [
    path("experiments/<int:pk>/group/", new, name="experiment-group"),
    path("groups/<int:pk>/", group, name="group"),
]
