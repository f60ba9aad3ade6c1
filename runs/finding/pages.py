from typing import Any

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.urls import path
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_POST

from portal.forms import cleaned
from portal.models import Role, Team
from portal.pages.base import PAGE_SIZE, PageRequest, bind, crumbs_to, find, form_page, page, paged, show
from portal.pages.lists import filters_of
from portal.services.access import require_role, teams_where
from runs.finding import notes
from runs.finding.candidates import CandidateQuery, Matches, PlaceQuery
from runs.finding.listing import RunQuery, matching_runs
from runs.models import Candidate, Run, RunState
from runs.registries import backend_of

RUN_LIST = "admin:runs_run_changelist"


@page
def run_list(request: PageRequest) -> HttpResponse:
    context = filters_of(request, RunQuery)
    visible = Run.visible_to(request.user)
    # Ids first: sorting and skipping whole rows, with their joins, is what makes a deep page slow.
    ids = (
        matching_runs(request.user, context["query"]).values_list("pk", flat=True) if context["query"] else []
    )
    listed = paged(request, ids)
    found = visible.select_related("team", "created_by").in_bulk(list(listed))
    backends = visible.order_by("backend").values_list("backend", flat=True).distinct()
    return show(
        request,
        "runs/list.html",
        "Runs",
        page=listed,
        rows=[(found[pk], backend_of(found[pk]).label) for pk in listed if pk in found],
        backends=[(name, backend_of(Run(backend=name)).label) for name in backends],
        states=RunState.choices,
        teams=Team.visible_to(request.user),
        editable=set(teams_where(request.user, Role.MEMBER).values_list("pk", flat=True)),
        **context,
    )


class _CandidatesPageQuery(PlaceQuery, CandidateQuery):
    pass


def candidates_tab(request: HttpRequest, run: Run) -> dict[str, Any]:
    context = filters_of(request, _CandidatesPageQuery)
    context["narrowed"] -= PlaceQuery.base_fields.keys()
    if query := context["query"]:
        query["ordering"] = query["ordering"] or "-number"
        matches = Matches(run, query)
        window = matches.window(PAGE_SIZE, **{name: query[name] for name in PlaceQuery.base_fields})
        context |= {"count": matches.count, "window": window}
    return context


def back(request: HttpRequest, otherwise: Any) -> HttpResponse:
    """To the page that had the button, with its filters."""
    came_from = request.headers.get("Referer", "")
    return redirect(
        came_from if url_has_allowed_host_and_scheme(came_from, request.get_host()) else otherwise
    )


def _subject(request: PageRequest, pk: int, number: int | None) -> tuple[Run, Candidate | None]:
    run = find(Run, request, pk)
    require_role(request.user, run.team, Role.MEMBER)
    return run, None if number is None else get_object_or_404(run.candidates, number=number)


@page
def edit_notes(request: PageRequest, pk: int, number: int | None = None) -> HttpResponse:
    run, candidate = _subject(request, pk, number)
    held = notes.annotation_of(candidate) if candidate else run

    def save(values: dict[str, Any]) -> Run | Candidate:
        notes.annotate(actor=request.user, run=run, candidate=candidate, changes=values)
        return candidate or run

    form = bind(
        request, notes.NoteForm, initial={name: getattr(held, name) for name in notes.NoteForm.base_fields}
    )
    crumbs = crumbs_to(Run, *filter(None, [run, candidate]))
    intro = "Everyone in the team sees these, and can search for them."
    return form_page(request, form, save, title="Note and tags", submit="Save", intro=intro, crumbs=crumbs)


class _StarForm(forms.Form):
    starred = forms.BooleanField(required=False)


@page
@require_POST
def star(request: PageRequest, pk: int, number: int | None = None) -> HttpResponse:
    run, candidate = _subject(request, pk, number)
    notes.annotate(actor=request.user, run=run, candidate=candidate, changes=cleaned(_StarForm(request.POST)))
    return back(request, candidate or run)


urlpatterns = [
    path("runs/<int:pk>/note/", edit_notes, name="run-note"),
    path("runs/<int:pk>/star/", star, name="run-star"),
    path("runs/<int:pk>/candidates/<int:number>/note/", edit_notes, name="candidate-note"),
    path("runs/<int:pk>/candidates/<int:number>/star/", star, name="candidate-star"),
]
