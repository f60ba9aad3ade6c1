"""The same views that the pages show, as JSON."""

from collections.abc import Callable, Iterable
from typing import Any, cast

from django import forms
from django.db.models import QuerySet
from django.http import Http404
from django.shortcuts import get_object_or_404
from django.utils import timezone
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_serializer
from pydantic import BaseModel, create_model
from rest_framework import routers, viewsets
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from portal.api.base import ID, actor, query_schema, read_query
from portal.api.pagination import Pagination
from runs.factor_agent.models import Campaign
from runs.factor_agent.views import (
    acceptance,
    calls,
    factors,
    files,
    health,
    lineage,
    outcomes,
    overview,
    rounds,
    search,
    trials,
)
from runs.factor_agent.views.limits import LimitsByRound
from runs.ingest.contract import parse_json

Handler = Callable[..., Response]
TRIAL = r"trials/(?P<name>T[0-9]+-[0-9]+)"


class RunQuery(forms.Form):
    name = forms.CharField(required=False, help_text="Only runs with exactly this name.")


class FingerprintQuery(forms.Form):
    fingerprint = forms.CharField()


def endpoint(
    name: str,
    path: str,
    view: type[BaseModel],
    query: type[forms.Form] = forms.Form,
    *,
    paged: bool = False,
    detail: bool = True,
) -> Callable[[Handler], Handler]:
    return lambda method: described(name, view, query, paged)(
        cast(Handler, action(detail=detail, url_path=path)(method))
    )


def described(
    name: str, view: type[BaseModel], query: type[forms.Form] = forms.Form, paged: bool = False
) -> Callable[[Handler], Handler]:
    parameters = query_schema(query)
    if paged:
        parameters += [OpenApiParameter("limit", int), OpenApiParameter("offset", int)]
        fields: dict[str, Any] = {"count": int, "next": str | None, "previous": str | None}
        view = create_model(f"Paged{view.__name__}", **fields, results=list[view])  # type: ignore[valid-type]
        extend_schema_serializer(many=False)(view)  # or the action named `list` is taken to give many pages
    return extend_schema(operation_id=f"factor_agent_{name}", parameters=parameters, responses=view)


def answer(view: BaseModel | None) -> Response:
    if view is None:
        raise Http404
    return Response(as_json(view))


def as_json(view: BaseModel) -> Any:
    """By way of text, where pydantic writes null for any NaN among the keys that Skerry does not know."""
    return parse_json(view.model_dump_json())


class CampaignViewSet(viewsets.ViewSet):
    """Runs written by factor-agent. An id is that of the run."""

    lookup_value_regex = ID
    queryset = Campaign.objects.none()  # tells the schema the type of the id

    def campaign(self) -> Campaign:
        return get_object_or_404(
            Campaign.visible_to(actor(self.request)).select_related("run"), pk=self.kwargs["pk"]
        )

    def page(self, rows: Any, views: Callable[[Any], Iterable[BaseModel]] = iter) -> Response:
        count = rows.count() if isinstance(rows, QuerySet) else len(rows)
        # The paginator is given places, so that `views` gets a slice that has not been read yet.
        pages, places = Pagination(count), cast(Any, range(count))
        shown: Any = pages.paginate_queryset(places, self.request)
        found = views(rows[shown[0] : shown[-1] + 1]) if shown else []
        return pages.get_paginated_response([as_json(view) for view in found])

    @described("runs", health.RunSummary, RunQuery, paged=True)
    def list(self, request: Request) -> Response:
        """Latest written first."""
        campaigns = health.latest_first(Campaign.visible_to(actor(request)))
        if name := read_query(RunQuery, request)["name"]:
            campaigns = campaigns.filter(run__name=name)
        return self.page(campaigns, lambda part: map(health.summary, part))

    @described("run", overview.RunView)
    def retrieve(self, request: Request, pk: str) -> Response:
        return answer(overview.run_view(self.campaign(), timezone.now()))

    @endpoint("version", "version", health.RunSummary)
    def version(self, request: Request, pk: str) -> Response:
        """Cheap to poll: `version` grows whenever the run changes."""
        return answer(health.summary(self.campaign()))

    @endpoint("sightings", "sightings", search.Sighting, FingerprintQuery, paged=True, detail=False)
    def sightings(self, request: Request) -> Response:
        """Trials with one fingerprint, in all of the caller's runs."""
        return self.page(
            search.same_graph(actor(request), **read_query(FingerprintQuery, request)), search.sightings
        )

    @endpoint("trials", "trials", trials.TrialRow, search.TrialQuery, paged=True)
    def trial_rows(self, request: Request, pk: str) -> Response:
        campaign = self.campaign()
        found = search.matching(campaign, read_query(search.TrialQuery, request))
        return self.page(found, lambda part: trials.rows(part, LimitsByRound(campaign)))

    @endpoint("evaluated", "evaluated", trials.Placed, paged=True)
    def evaluated(self, request: Request, pk: str) -> Response:
        """Each evaluated trial against the limits that it faced, in the ledger's order."""
        campaign = self.campaign()
        found = search.evaluated(campaign, newest_first=False)
        return self.page(found, lambda part: trials.all_placed(campaign, part))

    @endpoint("trial", TRIAL, trials.TrialDetail)
    def trial(self, request: Request, pk: str, name: str) -> Response:
        campaign = self.campaign()
        return answer(trials.detail(campaign, trials.find(campaign, name), LimitsByRound(campaign)))

    @endpoint("trial_ic", f"{TRIAL}/ic", trials.TrialIC)
    def ic(self, request: Request, pk: str, name: str) -> Response:
        campaign = self.campaign()
        return answer(trials.daily_ic(campaign, trials.find(campaign, name)))

    @endpoint("trial_lineage", f"{TRIAL}/lineage", lineage.Lineage)
    def family(self, request: Request, pk: str, name: str) -> Response:
        campaign = self.campaign()
        return answer(lineage.lineage(campaign, trials.find(campaign, name), LimitsByRound(campaign)))

    @endpoint("lineage", "lineage", lineage.LineageGraph, lineage.LineageQuery)
    def graph(self, request: Request, pk: str) -> Response:
        campaign, query = self.campaign(), read_query(lineage.LineageQuery, request)
        return answer(lineage.graph(campaign, LimitsByRound(campaign), **query))

    @endpoint("refusals", "refusals", outcomes.Refusal, paged=True)
    def refusals(self, request: Request, pk: str) -> Response:
        """Trials that were never evaluated, grouped by stage and reason."""
        campaign = self.campaign()
        groups = outcomes.refusal_groups(campaign)
        return self.page(groups, lambda part: [outcomes.refusal(campaign, group) for group in part])

    @endpoint("refusal", "refusals/(?P<key>[0-9a-f]+)", outcomes.RefusalDetail)
    def refusal(self, request: Request, pk: str, key: str) -> Response:
        """With its first hundred trials. `trials/?refusal=` lists them all."""
        campaign = self.campaign()
        group = get_object_or_404(outcomes.refusal_groups(campaign), key=key)
        return answer(outcomes.refusal_detail(campaign, group))

    @endpoint("factors", "factors", factors.Factor, factors.FactorQuery, paged=True)
    def accepted(self, request: Request, pk: str) -> Response:
        campaign, query = self.campaign(), read_query(factors.FactorQuery, request)
        return self.page(
            factors.Factors(campaign, LimitsByRound(campaign), acceptance.acceptance(campaign), **query)
        )

    @endpoint("selection", "selection", factors.Selection, factors.SelectionQuery)
    def selection(self, request: Request, pk: str) -> Response:
        campaign, query = self.campaign(), read_query(factors.SelectionQuery, request)
        return answer(factors.selection(campaign, acceptance.acceptance(campaign), **query))

    @endpoint("report", f"reports/(?P<report_id>{ID})", acceptance.ComparisonDetail)
    def report(self, request: Request, pk: str, report_id: str) -> Response:
        return answer(acceptance.comparison_detail(get_object_or_404(self.campaign().reports, pk=report_id)))

    @endpoint("rounds", "rounds", rounds.RoundTotals, paged=True)
    def round_totals(self, request: Request, pk: str) -> Response:
        campaign = self.campaign()
        written = campaign.rounds_written.order_by("number")
        return self.page(written, lambda part: rounds.totals(part, LimitsByRound(campaign)))

    @endpoint("round", "rounds/(?P<number>[0-9]{1,9})", rounds.RoundView)
    def round(self, request: Request, pk: str, number: str) -> Response:
        """A round's plan, and the timeline of each attempt at it, dropped ones too."""
        campaign = self.campaign()
        if not 1 <= int(number) <= rounds.last_round(campaign):
            raise Http404
        return answer(rounds.round_view(campaign, int(number), LimitsByRound(campaign)))

    @endpoint("calls", "calls", calls.RoundCall, paged=True)
    def call_rows(self, request: Request, pk: str) -> Response:
        return self.page(calls.recorded(self.campaign()), lambda part: map(calls.brief, part))

    @endpoint("call", f"calls/(?P<key>{calls.CALL_KEY})", calls.LLMCall)
    def call(self, request: Request, pk: str, key: str) -> Response:
        """By its file's number, by `dropped-<number>`, or by the key that lists give."""
        return answer(calls.read_call(self.campaign(), key))

    @endpoint("tokens", "tokens", calls.TokenUse)
    def tokens(self, request: Request, pk: str) -> Response:
        return answer(calls.token_use(self.campaign()))

    @endpoint("memory", "memory", files.MemoryVersion, paged=True)
    def memory(self, request: Request, pk: str) -> Response:
        """Newest first."""
        return self.page(files.Memory(self.campaign()))

    @endpoint("files", "files", files.RunFiles)
    def run_files(self, request: Request, pk: str) -> Response:
        return answer(files.run_files(self.campaign()))


router = routers.SimpleRouter()
router.register("factor-agent/runs", CampaignViewSet, "api-factor")
urlpatterns: list[Any] = router.urls
