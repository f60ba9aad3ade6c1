"""An experiment's runs by their best score, across its versions and backends, as a page and an endpoint."""

from collections.abc import Sequence

from django import forms
from django.core.paginator import Page
from django.db.models import F
from django.http import HttpRequest, HttpResponse
from drf_spectacular.utils import extend_schema
from pydantic import BaseModel, Field
from rest_framework.request import Request
from rest_framework.response import Response

from experiments.models import Experiment
from portal.api.base import ScopedViewSet, query_schema, read_query
from portal.pages.base import PAGE_SIZE, PageRequest, crumbs_to, find, page, paged, show
from runs.analysis.comparing import Standing, standings
from runs.models import Run


class Place(Standing):
    rank: int | None = Field(description="Null for a run with no valid candidate.")
    version: int


class Leaderboard(BaseModel):
    count: int
    results: list[Place]
    warnings: list[str] = Field(
        description="About the evaluators of these runs and the leader's, which is A."
    )


class PageQuery(forms.Form):
    page = forms.IntegerField(required=False, min_value=1, help_text=f"A page has {PAGE_SIZE} runs.")


def _read(request: HttpRequest, experiment: Experiment) -> tuple[Leaderboard, Page[Run]]:
    ranked = (
        Run.objects.filter(pin__version__experiment=experiment, deleted=False)
        .annotate(version=F("pin__version__number"))
        .order_by(F("best_score").desc(nulls_last=True), "pk")
    )
    shown = paged(request, ranked)
    leader: Sequence[Run] = list(ranked[:1]) if shown.has_previous() else []
    rows, warnings = standings([*leader, *shown])
    places = [
        Place(**vars(row), rank=None if row.best_score is None else rank, version=run.version)
        for rank, (row, run) in enumerate(zip(rows[len(leader) :], shown, strict=True), shown.start_index())
    ]
    return Leaderboard(count=shown.paginator.count, results=places, warnings=warnings), shown


@page
def leaderboard(request: PageRequest, pk: int) -> HttpResponse:
    experiment = find(Experiment, request, pk)
    board, shown = _read(request, experiment)
    crumbs = crumbs_to(Experiment, experiment)
    return show(
        request,
        "experiments/leaderboard.html",
        "Leaderboard",
        crumbs,
        experiment=experiment,
        board=board,
        page=shown,
    )


class LeaderboardViewSet(ScopedViewSet[Experiment]):
    queryset = Experiment.objects.all()

    @extend_schema(parameters=query_schema(PageQuery), responses=Leaderboard)
    def leaderboard(self, request: Request, pk: int) -> Response:
        """Its runs by their best score, on every backend."""
        read_query(PageQuery, request)
        return Response(_read(request._request, self.get_object())[0].model_dump(mode="json"))
