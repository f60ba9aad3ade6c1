"""Trials: as rows of a table, as points on the admission map, and one in full."""

from collections.abc import Iterable
from typing import Any

from django.db.models import QuerySet
from django.shortcuts import get_object_or_404
from pydantic import BaseModel, ValidationError

from runs.factor_agent import formats, measures, reasons
from runs.factor_agent.models import Campaign, DocumentKind, Trial
from runs.factor_agent.views.limits import AdmissionLimits, LimitsByRound
from runs.ingest.contract import parse_json


class TrialRef(BaseModel):
    id: str
    round: int
    slot: int
    url: str


class TrialRow(TrialRef):
    number: int
    """That of the run's candidate."""
    parent: int | None
    status: str
    kind: str
    evaluated: bool
    outcome: str
    mechanism: str
    action: str
    description: str
    score: float | None
    largest_correlation: float | None
    threshold: float | None
    correlation_limit: float | None


class Neighbour(reasons.Named):
    correlation: float | None


class LimitCheck(BaseModel):
    name: str
    value: float | None
    limit: float | None
    is_ceiling: bool
    margin: float | None
    """How far the value is on the passing side of the limit. Null if either is unknown."""


class Placed(TrialRef):
    """An evaluated trial. Its figures are in the factor's direction; `metrics` holds the raw ones."""

    status: str
    factor_direction: int
    ic_mean: float | None
    ic_t: float | None
    partial_ic_mean: float | None
    partial_ic_t: float | None
    largest_correlation: float | None
    monotonicity: float | None
    nearest: Neighbour | None
    nearest_known: Neighbour | None
    limits: AdmissionLimits
    checks: list[LimitCheck]
    metrics: formats.Metrics


class TrialDetail(TrialRef, formats.LedgerLine):
    number: int
    outcome: str
    collisions: list[reasons.Collision]
    placed: Placed | None
    intraday: bool


class TrialIC(formats.DailyIC):
    days: list[str]


def reference(campaign_id: int, round_number: int, slot: int) -> dict[str, Any]:
    name = reasons.trial_id(round_number, slot)
    # Not reverse(): a chart links a thousand trials, and that would take a third of its page's time.
    return {"id": name, "round": round_number, "slot": slot, "url": f"/runs/{campaign_id}/trials/{name}/"}


def find(campaign: Campaign, name: str) -> Trial:
    round_number, slot = reasons.place_of(name) or (-1, -1)
    return get_object_or_404(campaign.trials, round=round_number, slot=slot)


def rows(trials: QuerySet[Trial], limits: LimitsByRound) -> list[TrialRow]:
    shared = ("number", "parent", "status", "kind", "evaluated", "mechanism", "action", "description")
    return [
        TrialRow(
            **reference(row.pop("campaign_id"), (number := row.pop("round")), row.pop("slot")),
            outcome=reasons.KIND_TITLES[row["kind"]],
            largest_correlation=row.pop("correlation"),
            threshold=limits[number].threshold,
            correlation_limit=limits[number].max_correlation,
            **row,
        )
        for row in trials.values("campaign_id", "round", "slot", "correlation", "score", *shared)
    ]


def with_lines(campaign: Campaign, numbers: Iterable[int]) -> list[tuple[Trial, formats.LedgerLine]]:
    """These trials, in the order given."""
    numbers = list(numbers)
    trials = {trial.number: trial for trial in campaign.trials.filter(number__in=numbers)}
    lines = dict(campaign.lines.filter(number__in=numbers).values_list("number", "text"))
    return [(trials[n], formats.LedgerLine.model_validate_json(lines[n])) for n in numbers if n in lines]


def placed(trial: Trial, metrics: formats.Metrics, limits: AdmissionLimits) -> Placed:
    figures = {
        name: measures.in_direction(metrics, getattr(metrics, name))
        for name in ("ic_mean", "ic_t", "partial_ic_mean", "partial_ic_t")
    }
    monotonicity = measures.monotonicity(metrics)
    checks = [
        _check("Partial-IC t", trial.score, limits.threshold),
        _check("Largest correlation", trial.correlation, limits.max_correlation, is_ceiling=True),
        _check("Coverage", metrics.coverage, limits.min_coverage),
        _check("Monotonicity", monotonicity, limits.min_monotonicity),
    ]
    return Placed(
        **reference(trial.campaign_id, trial.round, trial.slot),
        **figures,
        status=trial.status,
        factor_direction=measures.sign(metrics),
        largest_correlation=trial.correlation,
        monotonicity=monotonicity,
        nearest=_neighbour(metrics.nearest, metrics.nearest_correlation),
        nearest_known=_neighbour(metrics.nearest_known, metrics.nearest_known_correlation),
        limits=limits,
        checks=checks,
        metrics=metrics,
    )


def all_placed(campaign: Campaign, trials: QuerySet[Trial]) -> list[Placed]:
    limits, found = LimitsByRound(campaign), with_lines(campaign, trials.values_list("number", flat=True))
    return [placed(trial, line.metrics, limits[trial.round]) for trial, line in found if line.metrics]


def detail(campaign: Campaign, trial: Trial, limits: LimitsByRound) -> TrialDetail:
    line = formats.LedgerLine.model_validate_json(campaign.lines.get(number=trial.number).text)
    operators = [str(node[0]) for node in line.graph or [] if isinstance(node, list) and node]
    derived = {
        "number": trial.number,
        "outcome": reasons.KIND_TITLES[trial.kind],
        "collisions": reasons.collisions(line),
        "placed": placed(trial, line.metrics, limits[trial.round]) if line.metrics else None,
        "intraday": any("intraday" in name.lower() for name in operators),
    }
    return TrialDetail.model_validate(dict(line) | reference(campaign.pk, trial.round, trial.slot) | derived)


def daily_ic(campaign: Campaign, trial: Trial) -> TrialIC | None:
    """Raw values. An abandoned attempt can leave a series behind for a slot that was never scored."""
    document = campaign.documents.filter(kind=DocumentKind.IC, number=trial.round).first()
    if not (document and trial.evaluated):
        return None
    series = formats.RoundIC.model_validate(parse_json(document.text))
    try:
        return TrialIC(days=series.days, **series.slots[str(trial.slot)])
    except (KeyError, TypeError, ValidationError):
        return None


def _neighbour(label: str | None, correlation: float | None) -> Neighbour | None:
    return Neighbour(**dict(reasons.named(label)), correlation=correlation) if label else None


def _check(name: str, value: float | None, limit: float | None, is_ceiling: bool = False) -> LimitCheck:
    margin = measures.difference(limit, value) if is_ceiling else measures.difference(value, limit)
    return LimitCheck(name=name, value=value, limit=limit, is_ceiling=is_ceiling, margin=margin)
