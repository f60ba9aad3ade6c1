"""The pages that are not tabs: the list of campaigns, and one trial, call, report or selection."""

from io import BytesIO
from typing import Any

from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import get_object_or_404, render
from django.urls import path, re_path

from portal.downloads import attachment
from portal.forms import cleaned
from portal.pages.base import PageRequest, crumbs_to, find, page, paged, show
from runs.factor_agent.models import Campaign
from runs.factor_agent.tabs import standing
from runs.factor_agent.views import acceptance, calls, factors, health, lineage, outcomes, search, trials
from runs.factor_agent.views.limits import LimitsByRound
from runs.models import Run

SIGHTINGS_SHOWN = 6
MOST_FACTORS_TO_PASTE = 600


def _show(request: PageRequest, campaign: Campaign, name: str, title: str, **context: Any) -> HttpResponse:
    run, template = campaign.run, f"factor_agent/{name}.html"
    return show(request, template, title, crumbs_to(Run, run), run=run, **standing(campaign), **context)


@page
def campaigns(request: PageRequest) -> HttpResponse:
    found = health.latest_first(Campaign.visible_to(request.user))
    if name := request.GET.get("q", "").replace("\0", "").strip():
        found = found.filter(run__name__icontains=name)
    shown = paged(request, found)
    summaries = [health.summary(campaign) for campaign in shown]
    best_rate = max((summary.acceptance_rate or 0 for summary in summaries), default=0)
    context: dict[str, Any] = {"page": shown, "series": health.in_series(summaries), "best_rate": best_rate}
    return show(request, "factor_agent/campaigns.html", "Factor campaigns", q=name, **context)


@page
def health_line(request: PageRequest, pk: int) -> HttpResponse:
    """Silence changes no revision, so this line also refreshes by the clock."""
    return render(request, "factor_agent/_health.html", standing(find(Campaign, request, pk)))


@page
def trial(request: PageRequest, pk: int, name: str) -> HttpResponse:
    campaign = find(Campaign, request, pk)
    row, limits = trials.find(campaign, name), LimitsByRound(campaign)
    beside = campaign.trials.filter(number__in=[row.number - 1, row.number + 1])
    twins = search.same_graph(request.user, row.fingerprint).exclude(pk=row.pk) if row.fingerprint else None
    return _show(
        request,
        campaign,
        "trial",
        f"Trial {row}",
        trial=trials.detail(campaign, row, limits),
        ic=trials.daily_ic(campaign, row),
        family=lineage.lineage(campaign, row, limits),
        calls=calls.of_trial(campaign, row),
        twins=[] if twins is None else search.sightings(twins[:SIGHTINGS_SHOWN]),
        twin_count=0 if twins is None else twins.count(),
        beside={"next" if each.number > row.number else "previous": str(each) for each in beside},
    )


@page
def sightings(request: PageRequest, fingerprint: str) -> HttpResponse:
    shown: Any = paged(request, search.same_graph(request.user, fingerprint))
    twins = search.sightings(shown.object_list)
    return show(request, "factor_agent/sightings.html", "Trials with the same graph", page=shown, twins=twins)


@page
def call(request: PageRequest, pk: int, key: str) -> HttpResponse:
    campaign = find(Campaign, request, pk)
    if not (found := calls.read_call(campaign, key)):
        raise Http404
    return _show(request, campaign, "call", f"Call to the {found.role}", call=found)


@page
def refusals(request: PageRequest, pk: int) -> HttpResponse:
    campaign = find(Campaign, request, pk)
    shown = paged(request, outcomes.refusal_groups(campaign))
    groups = [outcomes.refusal(campaign, group) for group in shown]
    return _show(request, campaign, "refusals", "Never evaluated", page=shown, refusals=groups)


@page
def report(request: PageRequest, pk: int, report_id: int) -> HttpResponse:
    campaign = find(Campaign, request, pk)
    found = acceptance.comparison_detail(get_object_or_404(campaign.reports, pk=report_id))
    return _show(
        request, campaign, "report", f"Report {found.name}", report=found, page=paged(request, found.factors)
    )


@page
def selection(request: PageRequest, pk: int) -> HttpResponseBase:
    campaign, query = find(Campaign, request, pk), cleaned(factors.SelectionQuery(request.GET))
    reports = acceptance.acceptance(campaign)
    if "download" in request.GET:
        code = factors.selection(campaign, reports, **query).snippet
        return attachment(BytesIO(code.encode()), "selection.py")
    few = campaign.accepted <= MOST_FACTORS_TO_PASTE
    return _show(
        request,
        campaign,
        "selection",
        "Select factors",
        page=paged(request, factors.Factors(campaign, LimitsByRound(campaign), reports, "round")),
        selection=factors.selection(campaign, reports, **query) if few else None,
        acceptance=reports,
        without=query["without"].split(","),
    )


urlpatterns = [
    path("factor-agent/", campaigns, name="factor-campaigns"),
    path("factor-agent/graphs/<slug:fingerprint>/", sightings, name="factor-sightings"),
    path("runs/<int:pk>/trials/<slug:name>/", trial, name="factor-trial"),
    path("runs/<int:pk>/factors/health/", health_line, name="factor-health"),
    path("runs/<int:pk>/factors/refusals/", refusals, name="factor-refusals"),
    path("runs/<int:pk>/factors/selection/", selection, name="factor-selection"),
    path("runs/<int:pk>/factors/reports/<int:report_id>/", report, name="factor-report"),
    re_path(rf"^runs/(?P<pk>[0-9]{{1,18}})/llm/(?P<key>{calls.CALL_KEY})/$", call, name="factor-call"),
]
