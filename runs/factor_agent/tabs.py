"""The tabs of a factor-agent run."""

from collections.abc import Callable
from typing import Any, cast

from django import forms
from django.core.paginator import Paginator
from django.http import HttpRequest
from django.urls import reverse
from django.utils import timezone

from portal.forms import cleaned
from portal.pages.base import paged
from runs.analysis.setups import setups
from runs.factor_agent.models import Campaign
from runs.factor_agent.reading.reader import FORMAT
from runs.factor_agent.setup_texts import SETUP
from runs.factor_agent.views import (
    acceptance,
    calls,
    factors,
    files,
    health,
    lineage,
    outcomes,
    rounds,
    search,
    trials,
)
from runs.factor_agent.views.limits import LimitsByRound
from runs.models import Run
from runs.registries import Describer, Fact, RunTab, describers, tabs

CARDS_A_PAGE = 12
POINTS_ON_THE_MAP = 600
ROUNDS_SHOWN = 100
COMMONEST_REFUSALS = 8

Context = dict[str, Any]


class RoundQuery(forms.Form):
    round = forms.IntegerField(required=False, min_value=1)


def results(request: HttpRequest, campaign: Campaign) -> Context:
    reports, query = acceptance.acceptance(campaign), cleaned(factors.FactorQuery(request.GET))
    accepted = factors.Factors(campaign, LimitsByRound(campaign), reports, **query)
    return {
        "acceptance": reports,
        "findings": outcomes.findings(campaign),
        "sorts": accepted.sorts,
        "sort": accepted.sort,
        "page": Paginator(accepted, CARDS_A_PAGE).get_page(request.GET.get("page")),
    }


def trial_table(request: HttpRequest, campaign: Campaign) -> Context:
    form, limits = search.TrialQuery(request.GET), LimitsByRound(campaign)
    query = cleaned(form)
    page = paged(request, search.matching(campaign, query))
    table = {
        "form": form,
        "query": query,
        "statuses": ["accepted", "rejected", "failed"],
        "yields": outcomes.yields(campaign),
        "page": page,
        "rows": trials.rows(cast(Any, page.object_list), limits),
    }
    # The charts are of the whole run, and would only be in the way.
    if any(value not in (None, "") for value in query.values()) or page.number > 1:
        return table
    scored = search.evaluated(campaign, newest_first=True)[0:POINTS_ON_THE_MAP]
    return table | {
        "points": [row for row in trials.rows(scored, limits) if row.score is not None],
        "points_are_cut": campaign.evaluated > POINTS_ON_THE_MAP,
        "limits": limits.latest,
        "funnel": outcomes.funnel(campaign),
        "refusals": outcomes.commonest_refusals(campaign, COMMONEST_REFUSALS),
    }


def round_stepper(request: HttpRequest, campaign: Campaign) -> Context:
    last, limits = rounds.last_round(campaign), LimitsByRound(campaign)
    number = min(cleaned(RoundQuery(request.GET))["round"] or last, last)
    first = min(number - ROUNDS_SHOWN // 2, campaign.rounds - ROUNDS_SHOWN)
    around = campaign.rounds_written.filter(number__gt=first).order_by("number")[:ROUNDS_SHOWN]
    return {
        "last": last,
        "totals": rounds.totals(around, limits),
        "view": rounds.round_view(campaign, number, limits) if number else None,
    }


def family_tree(request: HttpRequest, campaign: Campaign) -> Context:
    query = cleaned(lineage.LineageQuery(request.GET))
    return {"graph": lineage.graph(campaign, LimitsByRound(campaign), **query)}


def call_table(request: HttpRequest, campaign: Campaign) -> Context:
    page = paged(request, calls.recorded(campaign))
    return {"use": calls.token_use(campaign), "page": page, "calls": [calls.brief(row) for row in page]}


def memory(request: HttpRequest, campaign: Campaign) -> Context:
    versions: Any = files.Memory(campaign)
    return {"page": Paginator(versions, CARDS_A_PAGE).get_page(request.GET.get("page"))}


def config(request: HttpRequest, campaign: Campaign) -> Context:
    return {"files": files.run_files(campaign)}


def standing(campaign: Campaign) -> Context:
    """For the line that heads every page of a run."""
    return {"summary": health.summary(campaign), "health": health.health(campaign, timezone.now())}


def _with_standing(view: Callable[[HttpRequest, Campaign], Context]) -> Callable[[HttpRequest, Run], Context]:
    return lambda request, run: view(request, run.campaign) | standing(run.campaign)


def _applies(run: Run) -> bool:
    return run.backend == FORMAT and hasattr(run, "campaign")


def facts(run: Run) -> list[Fact]:
    if not _applies(run):
        return []
    summary = health.summary(run.campaign)
    return [
        Fact("Score", "Partial-IC t in the factor's direction, whether or not it was accepted"),
        Fact("Rounds", f"{summary.rounds:,}", reverse("run-tab", args=[run.pk, "rounds"])),
        Fact("Accepted factors", f"{summary.accepted:,}", summary.url),
        *([Fact("Stopped because", summary.stop.reason)] if summary.stop else []),
    ]


def register() -> None:
    describers.register(FORMAT, Describer(facts))
    setups.register(FORMAT, SETUP)
    views = {
        "factors": ("Results", results),
        "trials": ("Trials", trial_table),
        "rounds": ("Rounds", round_stepper),
        "family": ("Family tree", family_tree),
        "llm": ("Model calls", call_table),
        "memory": ("Memory", memory),
        "setup": ("Config", config),
    }
    for position, (name, (label, view)) in enumerate(views.items(), -len(views)):
        template = f"factor_agent/{name}.html"
        tabs.register(
            name,
            RunTab(
                label,
                template,
                _with_standing(view),
                _applies,
                position,
                live=True,
                head="factor_agent/_assets.html",
            ),
        )
