from typing import Any

from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect
from django.urls import path
from django.views.decorators.http import require_POST

from experiments import bundled, forms, selectors, services
from experiments.launchers import launchers, notes_on_test
from experiments.leaderboard import leaderboard
from experiments.models import Experiment, Version
from fleet import labels
from fleet.forms import GrantForm
from portal.errors import InvalidArgumentError
from portal.forms import cleaned, team_field
from portal.models import Role
from portal.pages.base import PageRequest, bind, crumbs_to, find, form_page, page, paged, show
from portal.services.access import choose_team, has_role, require_role, require_site_admin, teams_where
from runs.models import Run


def version_in(request: PageRequest, pk: int) -> Version:
    return find(Experiment, request, pk).version(cleaned(forms.VersionForm(request.GET))["version"])


@page
def new(request: PageRequest) -> HttpResponse:
    """Uploads go from the page's script to the API. The form here starts from an example."""

    def copy(values: dict[str, Any]) -> Version:
        values["team"] = choose_team(request.user, Role.MEMBER, values["team"])
        return services.copy_example(actor=request.user, **values)

    form = bind(request, forms.ExampleForm, initial={"example": bundled.TEMPLATE})
    form.fields["team"] = team_field(request.user, Role.MEMBER)
    return form_page(
        request,
        form,
        copy,
        title="New experiment",
        submit="Create",
        template="experiments/new.html",
        crumbs=crumbs_to(Experiment),
        teams=teams_where(request.user, Role.MEMBER),
        existing=Experiment.visible_to(request.user).select_related("team")[:8],
    )


@page
def experiment(request: PageRequest, pk: int) -> HttpResponse:
    version = version_in(request, pk)
    experiment = version.experiment
    runs = Run.objects.filter(pin__version__experiment=experiment, deleted=False)
    return show(
        request,
        "experiments/experiment.html",
        experiment.name,
        crumbs_to(Experiment),
        experiment=experiment,
        version=version,
        page=paged(request, sorted(version.files.values(), key=lambda file: file.path.count("/"))),
        versions=experiment.versions.select_related("created_by")[:20],
        runs=runs.select_related("pin__version")[:20],
        is_member=has_role(request.user, experiment.team, Role.MEMBER),
    )


@page
def file(request: PageRequest, pk: int) -> HttpResponseBase:
    version, name = version_in(request, pk), request.GET.get("path", "")
    if "download" in request.GET:
        return selectors.download_file(version, name)
    selectors.file_of(version, name)
    try:
        text, problem = version.text(name), ""
    except InvalidArgumentError as error:
        text, problem = "", str(error)
    return show(
        request,
        "experiments/file.html",
        name,
        crumbs_to(Experiment, version),
        version=version,
        text=text,
        problem=problem,
        is_member=has_role(request.user, version.experiment.team, Role.MEMBER),
    )


@page
def edit(request: PageRequest, pk: int) -> HttpResponse:
    experiment, name = find(Experiment, request, pk), request.GET.get("path", "")
    require_role(request.user, experiment.team, Role.MEMBER)
    latest = experiment.version()
    initial = {"path": name, "text": latest.text(name) if name else "", "based_on": latest.number}
    form = bind(request, forms.EditForm, initial=initial)
    if not name:
        del form.fields["delete"]
    return form_page(
        request,
        form,
        lambda values: services.edit_file(actor=request.user, experiment=experiment, **values),
        title=f"Edit {name}" if name else "New file",
        submit="Save as a new version",
        template="experiments/edit.html",
        crumbs=crumbs_to(Experiment, experiment),
    )


@page
def grant(request: PageRequest, pk: int) -> HttpResponse:
    experiment = find(Experiment, request, pk)
    require_site_admin(request.user)

    def save(values: dict[str, Any]) -> Experiment:
        services.set_grant(actor=request.user, experiment=experiment, **values)
        return experiment

    return form_page(
        request,
        bind(request, GrantForm, initial=vars(experiment.grant)),
        save,
        title="What the evaluator may use",
        submit="Save",
        intro="This holds for every version, and any member of the team can write a new one.",
        crumbs=crumbs_to(Experiment, experiment),
    )


@page
@require_POST
def evaluate(request: PageRequest, pk: int) -> HttpResponse:
    return redirect(
        "experiment-evaluation", pk, services.evaluate(actor=request.user, version=version_in(request, pk)).pk
    )


@page
def evaluation(request: PageRequest, pk: int, job_id: int) -> HttpResponse:
    job = get_object_or_404(selectors.evaluations(find(Experiment, request, pk)), pk=job_id)
    if "HX-Request" in request.headers:
        return HttpResponse(status=204, headers={"HX-Refresh": "true"} if job.outcome else {})
    version, obstacle = job.evaluator.version, "" if job.outcome else labels.obstacle(job.evaluator)
    return show(
        request,
        "experiments/evaluation.html",
        "Test",
        crumbs_to(Experiment, version),
        job=job,
        notes=([obstacle] if obstacle else []) + notes_on_test(version),
        version=version,
    )


@page
def launch(request: PageRequest, pk: int) -> HttpResponse:
    version, backend = version_in(request, pk), request.GET.get("backend", "fleet")
    require_role(request.user, version.experiment.team, Role.MEMBER)
    launcher = launchers.named(backend)
    form = bind(request, launcher.page_form, version=version)
    form.fields["start_from"].initial = request.GET.get("start_from")
    return form_page(
        request,
        form,
        lambda values: services.launch(
            actor=request.user,
            version=version,
            launcher=launcher,
            name=values["name"],
            options=form.options(),
            confirmed=request.POST.get("confirm", False),
        ),
        title="Launch",
        submit=launcher.submit,
        template="experiments/launch.html",
        crumbs=crumbs_to(Experiment, version),
        backend=backend,
        launchers=dict(launchers),
    )


urlpatterns = [
    path("experiments/new/", new, name="experiment-new"),
    path("experiments/<int:pk>/", experiment, name="experiment"),
    path("experiments/<int:pk>/leaderboard/", leaderboard, name="experiment-leaderboard"),
    path("experiments/<int:pk>/file/", file, name="experiment-file"),
    path("experiments/<int:pk>/edit/", edit, name="experiment-edit"),
    path("experiments/<int:pk>/grant/", grant, name="experiment-grant"),
    path("experiments/<int:pk>/evaluations/", evaluate, name="experiment-evaluate"),
    path("experiments/<int:pk>/evaluations/<int:job_id>/", evaluation, name="experiment-evaluation"),
    path("experiments/<int:pk>/launch/", launch, name="experiment-launch"),
]
