"""Which trial came from which, and how fruitful a parent has been."""

from statistics import fmean

from django import forms
from django.db.models import QuerySet
from pydantic import BaseModel

from runs.factor_agent import measures, reasons
from runs.factor_agent.models import Campaign, Pick, Trial
from runs.factor_agent.views import trials
from runs.factor_agent.views.limits import LimitsByRound

MOST_NODES = 700
BEST_CHILDREN = 3


class LineageQuery(forms.Form):
    through = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=2**31 - 1,
        help_text="The last round to show. By default the latest.",
    )


class LineageGraph(BaseModel):
    first_round: int
    last_round: int
    trials: list[trials.TrialRow]
    picked: list[str]
    """Those of the trials that the program itself chose as parents."""


class Lineage(BaseModel):
    parent: trials.TrialRow | None
    children: list[trials.TrialRow]
    attempts: int
    refinements: int
    mutations: int
    unevaluated: int
    accepted: list[str]
    best_child: str | None
    best_child_t: float | None
    own_t: float | None
    fertility: float | None
    picked_in: list[int]
    parent_picked: bool


def graph(campaign: Campaign, limits: LimitsByRound, through: int | None) -> LineageGraph:
    """As many whole rounds as one chart can show."""
    last = first = min(through or campaign.rounds, campaign.rounds)
    nodes = 0
    for number, count in (
        campaign.rounds_written.filter(number__lte=last).order_by("-number").values_list("number", "trials")
    ):
        nodes += count
        if nodes > MOST_NODES and number < last:
            break
        first = number
    rows = trials.rows(campaign.trials.filter(round__range=(first, last)).order_by("round", "slot"), limits)
    picked = set(_picks(campaign).values_list("trial", flat=True))
    return LineageGraph(
        first_round=first, last_round=last, trials=rows, picked=[row.id for row in rows if row.id in picked]
    )


def lineage(campaign: Campaign, trial: Trial, limits: LimitsByRound) -> Lineage:
    children = sorted(
        trials.rows(campaign.trials.filter(parent=trial.number), limits), key=lambda c: c.number
    )
    parent = (
        None if trial.parent is None else trials.rows(campaign.trials.filter(number=trial.parent), limits)[0]
    )
    best = max(
        (child for child in children if child.score is not None), key=lambda c: c.score or 0, default=None
    )
    margins = sorted(max(0, measures.difference(child.score, child.threshold) or 0) for child in children)
    picks = _picks(campaign)
    return Lineage(
        parent=parent,
        children=children,
        attempts=len(children),
        refinements=sum(child.action == "refinement" for child in children),
        mutations=sum(child.action == "mutation" for child in children),
        unevaluated=sum(not child.evaluated for child in children),
        accepted=[child.id for child in children if child.status == reasons.ACCEPTED],
        best_child=best.id if best else None,
        best_child_t=best.score if best else None,
        own_t=trial.score,
        fertility=fmean(margins[-BEST_CHILDREN:]) if margins else None,
        picked_in=sorted(picks.filter(trial=str(trial)).values_list("attempt__round", flat=True)),
        parent_picked=parent is not None
        and picks.filter(trial=parent.id, attempt__round=trial.round).exists(),
    )


def _picks(campaign: Campaign) -> QuerySet[Pick]:
    return Pick.objects.filter(attempt__campaign=campaign, attempt__dropped=False)
