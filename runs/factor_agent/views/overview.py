"""A run at a glance. What grows with the run, such as its trials and factors, is paged apart."""

from datetime import datetime

from pydantic import BaseModel

from runs.factor_agent.models import Campaign
from runs.factor_agent.views import acceptance, health, outcomes, rounds
from runs.factor_agent.views.limits import AdmissionLimits, LimitsByRound


class RunView(BaseModel):
    summary: health.RunSummary
    health: health.Health
    limits: AdmissionLimits
    acceptance: acceptance.AcceptanceReports
    diagnosis: list[outcomes.Finding]
    funnel: list[outcomes.FunnelStage]
    yields: list[outcomes.Yield]
    running: rounds.RoundAttempt | None
    now: datetime


def run_view(campaign: Campaign, now: datetime) -> RunView:
    return RunView(
        summary=health.summary(campaign),
        health=health.health(campaign, now),
        limits=LimitsByRound(campaign).latest,
        acceptance=acceptance.acceptance(campaign),
        diagnosis=outcomes.findings(campaign),
        funnel=outcomes.funnel(campaign),
        yields=outcomes.yields(campaign),
        running=rounds.running(campaign),
        now=now,
    )
