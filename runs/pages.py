from typing import Any
from urllib.parse import urlencode

from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import include, path

from portal.forms import cleaned
from portal.models import Role
from portal.pages.base import PageRequest, bind, crumbs_to, find, form_page, page, show
from portal.services.access import has_role, require_role
from runs import forking, results, selectors, services
from runs.models import Flag, Run
from runs.registries import allowed_actions, backend_of, banners, starters, tabs_of


@page
def new_run(request: PageRequest) -> HttpResponse:
    ordered = starters.by_position().values()
    return show(request, "runs/new.html", "New run", crumbs_to(Run), starters=ordered)


@page
def run(request: PageRequest, pk: int, tab: str = "") -> HttpResponse:
    """The page, or for a poll only its live part, and nothing at all while the revision stands."""
    run = find(Run, request, pk)
    polling = "HX-Request" in request.headers
    if polling and request.headers.get("X-Revision") == str(run.revision):
        return HttpResponse(status=204)
    tabs = tabs_of(run)
    tab = tab or next(iter(tabs))
    if tab not in tabs:
        raise Http404
    context: dict[str, Any] = {
        "run": run,
        "backend": backend_of(run),
        "headline": backend_of(run).headline(run),
        "notices": backend_of(run).notices(run),
        "actions": allowed_actions(run) if has_role(request.user, run.team, Role.MEMBER) else {},
        "banners": [(it.template, shown) for it in banners.values() if (shown := it.context(run))],
        "tabs": tabs,
        "tab_name": tab,
        "tab": tabs[tab],
    }
    if tabs[tab].live or not polling:
        context |= tabs[tab].context(request, run)
    if polling:
        return render(request, "runs/_live.html", context)
    return show(request, "runs/run.html", run.name, crumbs_to(Run), **context)


@page
def act(request: PageRequest, pk: int, name: str) -> HttpResponse:
    run = find(Run, request, pk)
    action = services.find_action(actor=request.user, run=run, name=name)
    confirmed = request.POST.get("confirm", False) if action.preview else True
    return form_page(
        request,
        bind(request, action.form, initial=action.initial(run) | request.GET.dict()),
        lambda values: services.act(
            actor=request.user, run=run, name=name, values=values, confirmed=confirmed
        ),
        title=action.label,
        submit="Preview" if action.preview else action.label,
        intro=action.question,
        crumbs=crumbs_to(Run, run),
    )


@page
def candidate(request: PageRequest, pk: int, number: int) -> HttpResponse:
    run = find(Run, request, pk)
    candidate = get_object_or_404(run.candidates, number=number)
    is_member = has_role(request.user, run.team, Role.MEMBER)
    return show(
        request,
        "runs/candidate.html",
        str(candidate),
        crumbs_to(Run, run),
        run=run,
        candidate=candidate,
        detail=selectors.detail(candidate),
        may_ban=is_member and "ban" in allowed_actions(run) and candidate.flag != Flag.BANNED,
        is_member=is_member,
        parents=sorted(
            run.candidates.filter(number__in=candidate.parents),
            key=lambda p: candidate.parents.index(p.number),
        ),
    )


@page
def fork(request: PageRequest, pk: int) -> HttpResponse:
    """Chooses candidates and a task, and leaves the rest to that task's launch page."""
    run, problem = find(Run, request, pk), ""
    require_role(request.user, run.team, Role.MEMBER)
    destinations = forking.destinations(run)
    if url := next((each.url for each in destinations if each.url == request.POST.get("to")), None):
        if start_from := ", ".join(filter(str.strip, request.POST.getlist("start_from"))):
            forking.chosen(run.team, start_from)
            return redirect(f"{url}{'&' if '?' in url else '?'}{urlencode({'start_from': start_from})}")
        problem = "Choose at least one candidate."
    wanted = cleaned(forking.CandidateForm(request.GET))["candidate"]
    candidates = dict.fromkeys([*run.candidates.filter(number=wanted), *selectors.leaderboard(run)[:10]])
    context = {"run": run, "candidates": candidates, "destinations": destinations, "problem": problem}
    return show(request, "runs/fork.html", "Fork", crumbs_to(Run, run), 200, **context)


@page
def download(request: PageRequest, pk: int) -> HttpResponseBase:
    return results.download(find(Run, request, pk), **cleaned(results.ResultsForm(request.GET)))


@page
def artifact(request: PageRequest, pk: int, artifact_id: int) -> HttpResponseBase:
    return results.download_artifact(get_object_or_404(find(Run, request, pk).artifacts, pk=artifact_id))


urlpatterns = [
    *[path("", include(f"runs.{part}.pages")) for part in ("finding", "takeaway", "upkeep")],
    path("runs/new/", new_run, name="run-new"),
    path("runs/<int:pk>/", run, name="run"),
    path("runs/<int:pk>/fork/", fork, name="run-fork"),
    path("runs/<int:pk>/download/", download, name="run-download"),
    path("runs/<int:pk>/artifacts/<int:artifact_id>/", artifact, name="run-artifact"),
    path("runs/<int:pk>/actions/<slug:name>/", act, name="run-action"),
    path("runs/<int:pk>/candidates/<int:number>/", candidate, name="candidate"),
    path("runs/<int:pk>/<slug:tab>/", run, name="run-tab"),
]
