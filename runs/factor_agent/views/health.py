"""How a campaign stands: its summary in the list, and whether it is alive and getting on."""

import re
from collections import Counter
from datetime import datetime, timedelta
from statistics import fmean

from django.db.models import QuerySet
from django.urls import reverse
from pydantic import BaseModel

from runs.factor_agent.formats import Stop
from runs.factor_agent.models import Campaign
from runs.factor_agent.pulse import Tokens
from runs.ingest.liveness import Liveness

STALLED_ASKING = timedelta(minutes=15)
STALLED_EVALUATING = timedelta(minutes=30)
LONGEST_EVALUATION = timedelta(hours=6)
_STATES = {Liveness.RUNNING: "running", Liveness.GONE: "crashed", Liveness.UNKNOWN: "unknown"}


class RunSummary(BaseModel):
    id: int
    name: str
    url: str
    series: str
    series_version: int
    version: int
    """Grows whenever anything about the run changes."""
    code_version: str
    rounds: int
    max_rounds: int | None
    trials: int
    evaluated: int
    accepted: int
    failed: int
    stop: Stop | None
    state: str
    updated: datetime | None
    unreadable: str | None

    @property
    def acceptance_rate(self) -> float | None:
        return self.accepted / self.trials if self.trials else None


class Health(BaseModel):
    process: str
    host: str | None
    crashed: bool
    phase: str | None
    round: int | None
    max_rounds: int | None
    last_call: datetime | None
    stalled: bool
    silent_seconds: float | None
    probably_dead: bool
    """An inference from silence alone, made only where the process cannot be checked."""
    calls: dict[str, int]
    tokens: Tokens | None
    time_left: float | None


class Series(BaseModel):
    name: str
    runs: list[RunSummary]
    accepted: int


def latest_first(campaigns: QuerySet[Campaign]) -> QuerySet[Campaign]:
    return campaigns.select_related("run").order_by("-updated", "-pk")


def state_of(campaign: Campaign) -> str:
    if campaign.unreadable:
        return "unknown"
    return "stopped" if campaign.stop else _STATES[Liveness(campaign.process)]


def summary(campaign: Campaign) -> RunSummary:
    run, opening, versions = campaign.run, campaign.pulse.opening, campaign.snapshot.versions
    versioned = re.fullmatch(r"(.+)_v(\d{1,9})", run.name)
    return RunSummary(
        id=run.pk,
        name=run.name,
        url=reverse("run", args=[run.pk]),
        series=versioned[1] if versioned else run.name,
        series_version=int(versioned[2]) if versioned else 1,
        version=run.revision,
        code_version=versions[-1].factor_agent if versions else "unknown",
        rounds=campaign.rounds,
        max_rounds=opening.max_rounds if opening else None,
        trials=run.candidate_count,
        evaluated=campaign.evaluated,
        accepted=campaign.accepted,
        failed=campaign.failed,
        stop=campaign.stop,
        state=state_of(campaign),
        updated=campaign.updated,
        unreadable=campaign.unreadable or None,
    )


def in_series(summaries: list[RunSummary]) -> list[Series]:
    """Each series stands where its first run does, with its newest version first."""
    grouped: dict[str, list[RunSummary]] = {}
    for run in summaries:
        grouped.setdefault(run.series, []).append(run)
    return [
        Series(
            name=name,
            runs=sorted(runs, key=lambda run: -run.series_version),
            accepted=sum(run.accepted for run in runs),
        )
        for name, runs in grouped.items()
    ]


def health(campaign: Campaign, now: datetime) -> Health:
    pulse, opening, stopped = campaign.pulse, campaign.pulse.opening, campaign.stop is not None
    crashed = not stopped and campaign.process == Liveness.GONE
    phase = pulse.phase if opening and not (stopped or crashed) else None
    heard = pulse.last_event if opening else campaign.updated
    silence = now - heard if heard and not stopped else None
    patience = STALLED_ASKING if phase in ("planning", "asking") else LONGEST_EVALUATION
    return Health(
        process=campaign.process,
        host=opening.host if opening else None,
        crashed=crashed,
        phase=phase,
        round=None if stopped else campaign.rounds + 1,
        max_rounds=opening.max_rounds if opening else None,
        last_call=pulse.last_answer if opening else campaign.newest_call_file,
        stalled=_stalled(campaign, phase, now),
        silent_seconds=None if silence is None else max(0, silence.total_seconds()),
        probably_dead=campaign.process == Liveness.UNKNOWN and silence is not None and silence > patience,
        calls={} if stopped else _calls_this_round(campaign),
        tokens=pulse.tokens if opening else None,
        time_left=_time_left(campaign, now) if phase else None,
    )


def _stalled(campaign: Campaign, phase: str | None, now: datetime) -> bool:
    pulse = campaign.pulse
    if phase == "asking" and pulse.last_asked:
        return now - pulse.last_asked > STALLED_ASKING
    # The versions that have a trial exponent can evaluate for hours.
    if phase == "evaluating" and pulse.opening and pulse.opening.trial_exponent is None:
        return now - (pulse.last_evaluation or now) > STALLED_EVALUATING
    return False


def _calls_this_round(campaign: Campaign) -> dict[str, int]:
    if campaign.pulse.opening:
        calls = campaign.calls.filter(round=campaign.rounds + 1).values_list("role", "opening", "number")
        return Counter(
            role for role, opening, number in calls if number and opening == campaign.pulse.openings
        )
    files = campaign.callfiles.filter(dropped=False, number__gt=campaign.settled_calls)
    return Counter(files.values_list("role", flat=True))


def _time_left(campaign: Campaign, now: datetime) -> float | None:
    pulse, opening = campaign.pulse, campaign.pulse.opening
    if not (opening and pulse.round_seconds and pulse.round_began):
        return None
    rounds_left = min(
        opening.max_rounds - campaign.rounds,
        (opening.max_trials - campaign.run.candidate_count) // max(1, opening.candidates),
    )
    return max(0.0, fmean(pulse.round_seconds) * rounds_left - (now - pulse.round_began).total_seconds())
