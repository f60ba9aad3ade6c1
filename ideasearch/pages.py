from typing import Any

from django import forms as django_forms
from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.urls import path, reverse

from fleet.forms import model_choices, read_model_choice
from fleet.plan import Model
from ideasearch import bundled, chains, composing, forms, services
from ideasearch.database import export
from ideasearch.estimates import estimate
from ideasearch.magnus.blueprints import DEMO_EVALUATOR
from ideasearch.magnus.station import KIND
from ideasearch.recipe import SEPARATOR, Size, split_ideas
from portal.errors import SkerryError
from portal.forms import cleaned, team_field
from portal.models import Connection, Role, Team
from portal.pages.base import PageRequest, bind, crumbs_to, find, form_page, page
from portal.services.access import teams_where
from runs.models import Run


def _for_page(request: PageRequest, form: django_forms.Form) -> Any:
    """Pages offer the stored connections, where the API also takes addresses and keys."""
    for name in ("station_address", "station_token", "base_url", "api_key", "save_connection"):
        form.fields.pop(name, None)
    form.fields["team"] = team_field(request.user, Role.MEMBER)
    stored = Connection.visible_to(request.user).filter(team__in=teams_where(request.user, Role.MEMBER))
    for name, rows, blank in (
        ("station", stored.filter(kind=KIND), []),
        ("connection", stored.exclude(kind=KIND), [("", "Any")]),
    ):
        if name in form.fields:
            choices = [*blank, *rows.values_list("pk", "name")] or [("", "None yet: add a connection")]
            form.fields[name].widget = django_forms.Select(choices=choices)
    form.fields["station"].help_text = ""
    return form


@page
def new(request: PageRequest) -> HttpResponse:
    example = request.GET.get("example")
    if example and example not in bundled.NAMES:
        raise Http404
    previous, like = (_run_in_query(request, name) for name in ("from_run", "like_run"))
    earlier = previous or like
    recipe = composing.starting_point(example, earlier)
    source = earlier or _run_in_query(request, "fork_of")
    if start_from := request.GET.get("start_from"):
        recipe = recipe.model_copy(
            update={"seeds": composing.seeds_from(source.team, start_from) if source else []}
        )
    initial = recipe.model_dump() | {
        "models": ["tuner"] if example else list(recipe.temperatures),
        "model_temperatures": list(recipe.temperatures.values()),
        "initial_ideas": SEPARATOR.join(recipe.seeds),
        "team": source and source.team.name,
        "from_run": previous and previous.pk,
        "like_run": like and like.pk,
        **{name: request.GET[name] for name in ("backend", "evaluator_blueprint_id") if name in request.GET},
    }
    form = _for_page(request, bind(request, forms.SearchForm, initial=initial))
    form.fields["from_run"].widget = form.fields["like_run"].widget = django_forms.HiddenInput()
    form.fields["evaluator_blueprint_id"].widget.attrs["list"] = "blueprints"
    is_private = recipe.station and recipe.station not in dict(form.fields["station"].widget.choices)
    if is_private:
        form.fields["station"].widget.choices.insert(0, ("", "As in the last round"))
    teams = [earlier.team] if earlier else teams_where(request.user, Role.MEMBER)
    answers = request.POST.getlist("confirm")

    def launch(values: dict[str, Any]) -> Run:
        if start_from and values.get("initial_ideas") == initial["initial_ideas"]:
            del values["initial_ideas"]  # or a candidate with a --- line of its own would be cut in two
            values["start_from"] = start_from
        return services.launch(
            actor=request.user, values=values, confirmed="true" in answers or "".join(answers)
        )

    return form_page(
        request,
        form,
        launch,
        title="Next round" if previous else "New text search",
        submit="Launch",
        template="ideasearch/new.html",
        crumbs=crumbs_to(Run, previous) if previous else crumbs_to(Run),
        previous=previous,
        earlier=earlier,
        has_private_station=is_private,
        best=chains.best_ideas(previous, recipe.top) if previous else {},
        examples={name: bundled.example(name)["name"] for name in bundled.NAMES},
        presets=bundled.PRESETS,
        offered=list(dict.fromkeys(name for team in teams for name in _model_names(team)))[:40],
    )


def _run_in_query(request: PageRequest, name: str) -> Run | None:
    wanted = request.GET.get(name, "")
    return find(Run, request, int(wanted)) if wanted.isdecimal() and len(wanted) < 18 else None


def _model_names(team: Team) -> list[str]:
    return [read_model_choice(value)["model"] for _, group in model_choices(team)[1:] for value, _ in group]


@page
def cost(request: PageRequest) -> HttpResponse:
    """The form's estimate, drawn again as it is filled in."""
    form, found = forms.SizeForm(request.POST), None
    if form.is_valid():
        values = form.cleaned_data
        top = request.POST.get("top", "")[:3]
        seeds = split_ideas(values.pop("initial_ideas", "")) or [""] * (int(top) if top.isdecimal() else 0)
        models = [Model(label=name, name=name, provider="tuner") for name in values.pop("models", [])]
        found = estimate(request.user, Size(**values, seeds=seeds, models=models))
    return render(request, "ideasearch/_cost.html", {"cost": found})


@page
def evaluators(request: PageRequest) -> HttpResponse:
    context: dict[str, Any] = {"demo": DEMO_EVALUATOR}
    try:
        values = cleaned(_for_page(request, forms.StationForm(request.GET)))
        context["blueprints"] = services.evaluators(actor=request.user, values=values)
    except SkerryError as error:
        context["error"] = error
    return render(request, "ideasearch/_evaluators.html", context)


@page
def adopt(request: PageRequest) -> HttpResponse:
    return form_page(
        request,
        _for_page(request, bind(request, forms.AdoptForm)),
        lambda values: services.adopt(actor=request.user, values=values),
        title="Adopt a Magnus job",
        submit="Adopt",
        intro="Follow a search that was started elsewhere. This takes its once-only database/.",
        crumbs=crumbs_to(Run),
    )


@page
def register(request: PageRequest) -> HttpResponse:
    def save(values: dict[str, Any]) -> str:
        services.register(actor=request.user, values=values)
        return reverse(
            "search-new", query={"backend": "magnus", "evaluator_blueprint_id": values["blueprint_id"]}
        )

    return form_page(
        request,
        _for_page(request, bind(request, forms.RegisterForm)),
        save,
        title="Make an evaluator blueprint",
        submit="Register",
        done="The blueprint is on the station.",
        intro="It passes each idea as hex, limits its own time, and scores 0 where your function fails.",
        crumbs=crumbs_to(Run),
    )


@page
def database(request: PageRequest, pk: int) -> HttpResponseBase:
    return export.download(find(Run, request, pk))


urlpatterns = [
    path("searches/new/", new, name="search-new"),
    path("searches/cost/", cost, name="search-cost"),
    path("searches/evaluators/", evaluators, name="search-evaluators"),
    path("searches/evaluators/new/", register, name="search-register"),
    path("searches/adopt/", adopt, name="search-adopt"),
    path("searches/<int:pk>/database/", database, name="search-database"),
]
