"""Acceptance: a model trained with and without the accepted factors."""

from datetime import datetime

from django.urls import reverse
from pydantic import BaseModel

from runs.factor_agent import formats
from runs.factor_agent.models import Campaign, DocumentKind, Report


class Comparison(BaseModel):
    id: int
    url: str
    name: str
    segment: str
    holdout: bool
    opens_before: int
    overwritten: bool
    factor_count: int
    selection: bool | None
    seeds: list[int]
    top_k: int | None
    train_window: list[str] | None
    test_window: list[str] | None
    forced: bool
    baseline: formats.Statistics
    with_accepted: formats.Statistics
    difference: formats.Statistics
    baseline_by_seed: list[formats.SeedResult]
    with_accepted_by_seed: list[formats.SeedResult]
    verdict: str | None
    contribution: list[formats.Contribution] | None
    """Null if the report is from before contributions were measured."""
    code_version: str
    written: datetime


class ComparisonDetail(Comparison):
    factors: list[str]


class HoldoutOpen(BaseModel):
    opened_at: datetime | None
    code_version: str
    forced: bool
    report: str | None
    """The address of the report that came of it, if one did and was seen."""
    verdict: str | None


class AcceptanceReports(BaseModel):
    reports: list[Comparison]
    overwritten: list[Comparison]
    validation: Comparison | None
    holdout: Comparison | None
    holdout_opens: list[HoldoutOpen]
    holdout_sealed: bool
    """False at any sign of an open, even a lock that cannot be read."""


def verdict(difference: formats.Statistics) -> str | None:
    rank_ic, excess = difference.get("rank_ic"), difference.get("top_k_excess")
    if rank_ic is None or excess is None:
        return None
    return ("does_not_improve", "mixed", "improves")[(rank_ic > 0) + (excess > 0)]


def comparison(row: Report) -> Comparison:
    report = formats.AcceptanceReport.model_validate(row.content)
    as_written = ("selection", "seeds", "top_k", "train_window", "test_window", "forced", "difference")
    return Comparison(
        **{name: getattr(report, name) for name in as_written},
        id=row.pk,
        url=reverse("factor-report", args=[row.campaign_id, row.pk]),
        name=row.name,
        segment=report.segment or row.name,
        holdout=bool(report.holdout_opens),
        opens_before=max(0, len(report.holdout_opens) - 1),
        overwritten=not row.current,
        factor_count=row.factor_count,
        baseline=report.mean.baseline,
        with_accepted=report.mean.with_accepted,
        baseline_by_seed=report.baseline,
        with_accepted_by_seed=report.with_accepted,
        verdict=verdict(report.difference),
        contribution=report.contribution,
        code_version=report.code_version.factor_agent,
        written=row.written,
    )


def comparison_detail(row: Report) -> ComparisonDetail:
    return ComparisonDetail(**dict(comparison(row)), factors=row.factors)


def acceptance(campaign: Campaign) -> AcceptanceReports:
    every = [comparison(row) for row in campaign.reports.defer("factors").order_by("written", "name")]
    reports = [report for report in every if not report.overwritten]
    validations = [report for report in reports if not report.holdout]
    on_all_factors = [report for report in validations if report.name == report.segment]
    # A copy loses file times, but each hold-out report lists the opens up to its own.
    holdouts = sorted(
        (report for report in reports if report.holdout), key=lambda report: report.opens_before
    )
    report_of_open = {report.opens_before: report for report in every if report.holdout}
    lock = campaign.documents.filter(kind=DocumentKind.HOLDOUT_LOCK).first()
    opens = formats.HoldoutLock.model_validate_json(lock.text).opens if lock else []
    return AcceptanceReports(
        reports=reports,
        overwritten=[report for report in every if report.overwritten],
        validation=(on_all_factors or validations)[-1] if validations else None,
        holdout=holdouts[-1] if holdouts else None,
        holdout_sealed=not (
            opens or report_of_open or campaign.run.damage.filter(path="holdout.lock").exists()
        ),
        holdout_opens=[
            HoldoutOpen(
                opened_at=entry.opened_at,
                code_version=entry.code_version.factor_agent,
                forced=entry.forced,
                report=report.url if (report := report_of_open.get(place)) else None,
                verdict=report.verdict if report else None,
            )
            for place, entry in enumerate(opens)
        ],
    )
