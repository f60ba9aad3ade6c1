"""Rounds: each attempt's timeline and plan, and the slots of one that is not written yet."""

from datetime import datetime
from typing import Any

from django.db.models import QuerySet
from pydantic import BaseModel

from runs.factor_agent import formats, measures, reasons
from runs.factor_agent.models import Attempt, Campaign, DocumentKind, Round
from runs.factor_agent.views import calls, trials
from runs.factor_agent.views.limits import AdmissionLimits, LimitsByRound
from runs.ingest.liveness import Liveness


class Check(BaseModel):
    by: str
    step: str | None = None
    stage: str | None = None
    passed: bool
    reasons: list[str]
    hints: list[str] = []
    time: datetime


class PendingTrial(BaseModel):
    id: str
    slot: int
    direction: formats.Direction
    latest: Any = None
    checks: list[Check] = []
    stage: str = "planned"
    outcome: str | None = None
    """Set once its fate is settled, although the round is not written."""
    reasons: list[str] = []
    score: float | None = None
    threshold: float | None = None


class RoundAttempt(BaseModel):
    round: int
    opening: int
    state: str
    """written, running, cut_short (by a crash) or dropped."""
    started: datetime
    evaluation: datetime | None
    last_event: datetime
    calls: list[calls.RoundCall]
    pending: list[PendingTrial]


class PlannedSlot(trials.TrialRow):
    direction: str
    parent_name: str
    parent_url: str | None


class RoundView(BaseModel):
    round: int
    limits: AdmissionLimits
    quota: dict[str, int]
    issues: list[str]
    slots: list[PlannedSlot]
    attempts: list[RoundAttempt]
    """The one that counts comes first."""
    picked: list[formats.Pick]
    parent_ranking: list[formats.GraphNode]
    """The trial graph's scores for possible parents, best propagated quality first."""


class RoundTotals(BaseModel):
    number: int
    trials: int
    evaluated: int
    accepted: int
    best_score: float | None
    threshold: float | None


def totals(rounds: QuerySet[Round], limits: LimitsByRound) -> list[RoundTotals]:
    rows = rounds.values("number", "trials", "evaluated", "accepted", "best_score")
    return [RoundTotals(**row, threshold=limits[row["number"]].threshold) for row in rows]


def last_round(campaign: Campaign) -> int:
    begun = campaign.attempts.filter(round=campaign.rounds + 1).exists() or _is_playing(campaign)
    return campaign.rounds + begun


def running(campaign: Campaign) -> RoundAttempt | None:
    pulse, number = campaign.pulse, campaign.rounds + 1
    if not _is_playing(campaign):
        return None
    began = pulse.round_began
    unheard = Attempt(round=number, opening=pulse.openings, started=began, last_event=began)  # type: ignore[misc]
    return _attempt(
        campaign, campaign.attempts.filter(round=number, opening=pulse.openings).first() or unheard
    )


def round_view(campaign: Campaign, number: int, limits: LimitsByRound) -> RoundView:
    rows = list(campaign.attempts.filter(round=number).order_by("-opening"))
    attempts = [_attempt(campaign, row) for row in rows]
    if number > campaign.rounds and all(row.dropped for row in rows) and (begun := running(campaign)):
        attempts.insert(0, begun)
    plan = (
        formats.Plan.model_validate(rows[0].plan) if rows and rows[0].plan and not rows[0].dropped else None
    )
    log = (not plan and campaign.round_logs.get(number)) or formats.RoundLog(round=number)
    graph = campaign.documents.filter(kind=DocumentKind.TRIAL_GRAPH, number=number).first()
    nodes = formats.TrialGraph.model_validate_json(graph.text).nodes if graph else []
    return RoundView(
        round=number,
        limits=limits[number],
        quota=plan.quota if plan else log.quota,
        issues=plan.issues if plan else log.plan_issues,
        slots=_slots(campaign, number, limits),
        attempts=attempts,
        picked=plan.picked if plan else [],
        parent_ranking=sorted(
            nodes, key=lambda n: (n.propagated.quality is None, -(n.propagated.quality or 0))
        ),
    )


def _is_playing(campaign: Campaign) -> bool:
    return campaign.pulse.opening is not None and campaign.stop is None


def _slots(campaign: Campaign, number: int, limits: LimitsByRound) -> list[PlannedSlot]:
    rows = trials.rows(campaign.trials.filter(round=number).order_by("slot"), limits)
    lines = dict(campaign.lines.filter(number__in=[row.number for row in rows]).values_list("number", "text"))
    found = campaign.trials.filter(
        number__in={row.parent for row in rows if row.parent is not None}
    ).values_list("number", "round", "slot")
    parents: dict[int | None, dict[str, Any]] = {n: trials.reference(campaign.pk, r, s) for n, r, s in found}
    slots = []
    for row in rows:
        direction = formats.LedgerLine.model_validate_json(lines[row.number]).direction or formats.Direction()
        parent = parents.get(row.parent, {"id": direction.parent or "", "url": None})
        slots.append(
            PlannedSlot(
                **dict(row), direction=direction.direction, parent_name=parent["id"], parent_url=parent["url"]
            )
        )
    return slots


def _attempt(campaign: Campaign, row: Attempt) -> RoundAttempt:
    if row.dropped:
        state = "dropped"
    elif row.ended or row.round <= campaign.rounds:
        state = "written"
    else:
        state = "cut_short" if campaign.process == Liveness.GONE else "running"
    of_round = sorted(campaign.calls.filter(round=row.round), key=lambda call: call.sequence)
    sent = [calls.brief(call) for call in of_round if call.opening == row.opening]
    return RoundAttempt(
        round=row.round,
        opening=row.opening,
        state=state,
        started=row.started,
        evaluation=row.evaluation,
        last_event=row.last_event,
        calls=sent,
        pending=_pending(row, sent) if row.plan and state != "written" else [],
    )


def _pending(row: Attempt, sent: list[calls.RoundCall]) -> list[PendingTrial]:
    slots = {
        slot: PendingTrial(id=reasons.trial_id(row.round, slot), slot=slot, direction=direction)
        for slot, direction in enumerate(formats.Plan.model_validate(row.plan).directions)
    }
    for data in row.steps.order_by("pk").values_list("event", flat=True):
        event = formats.EVENT.validate_python(data)
        if isinstance(event, formats.SlotEvent) and event.slot in slots:
            _follow(slots[event.slot], event)
    # Once a group has gone to the reviewer, what the Gate refused in it gets no more fixes.
    reviewed = {call.group for call in sent if call.role == "reviewer"}
    past_fixing = {slot for call in sent if call.group in reviewed for slot in call.slots}
    for trial in slots.values():
        last = trial.checks[-1] if trial.checks else None
        if last and not last.passed and last.by == "gate" and (row.evaluation or trial.slot in past_fixing):
            trial.outcome, trial.reasons = "failed", last.reasons
    return list(slots.values())


def _follow(trial: PendingTrial, event: formats.SlotEvent) -> None:
    if isinstance(event, formats.Gate):
        trial.latest, trial.stage = event.item, event.step
        trial.checks.append(Check.model_validate(dict(event) | {"by": "gate"}))
    elif isinstance(event, formats.Review):
        trial.stage = "consistent" if event.consistent else "inconsistent"
        trial.checks.append(
            Check(by="reviewer", passed=event.consistent, reasons=[event.reason], time=event.time)
        )
        if event.rewrite and not event.consistent:
            trial.outcome, trial.reasons = "rejected", [event.reason]
    else:
        trial.outcome, trial.reasons = event.status, event.reasons
        trial.score, trial.threshold = measures.score(event.metrics), event.threshold
