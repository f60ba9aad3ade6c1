"""Calls to models: one in full, as a bar of a timeline, and what they all used."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any

from django.db.models import Count, Q, QuerySet, Sum
from django.urls import reverse
from pydantic import BaseModel

from runs.factor_agent.models import Call, CallFile, Campaign, Trial
from runs.factor_agent.pulse import Tokens
from runs.models import Transcript

CALL_KEY = r"(?:dropped-|[0-9]{1,9}-)?[0-9]{1,9}"


class RoundCall(BaseModel):
    key: str
    """`<opening>-<call>`, which never changes. A file's number, or `dropped-<number>`, also finds a call."""
    url: str
    number: int | None
    role: str
    model: str
    dropped: bool
    tokens: Tokens
    truncated: bool | None
    opening: int | None = None
    round: int | None = None
    group: int | None = None
    slots: list[int] = []
    sent: datetime | None = None
    returned: datetime | None
    seconds: float | None = None
    error: str | None = None


class LLMCall(RoundCall):
    """Its texts are null if it has no file: it failed, still waits, or a later drop replaced the file."""

    prompt: str | None = None
    reply: str | None = None
    reasoning: str | None = None
    empty: bool | None = None


class Spending(BaseModel):
    calls: int = 0
    truncated: int | None = None
    truncation_reported: int = 0
    """How many of the calls said whether they were truncated."""
    tokens: Tokens = Tokens()


class RoleTokens(Spending):
    role: str
    model: str


class RoundTokens(BaseModel):
    round: int
    tokens: Tokens


class TokenUse(BaseModel):
    total: Spending
    dropped: Spending
    """The part of the total that went on rounds that were thrown away."""
    per_accepted_factor: float | None
    by_role: list[RoleTokens]
    round_tokens: list[RoundTokens]


def recorded(campaign: Campaign) -> QuerySet[Call] | QuerySet[CallFile]:
    """Newest first. A run without events has only its files to tell of its calls."""
    if campaign.pulse.opening:
        return campaign.calls.order_by("-opening", "-sequence")
    return campaign.callfiles.defer("thoughts").order_by("-number", "dropped")


def brief(row: Call | CallFile) -> RoundCall:
    known = {name: getattr(row, name) for name in RoundCall.model_fields if hasattr(row, name)}
    known |= {"returned": row.written} if isinstance(row, CallFile) else {"error": row.error or None}
    url = reverse("factor-call", args=[row.campaign_id, str(row)])
    return RoundCall(**known, key=str(row), url=url, tokens=Tokens.model_validate(row, from_attributes=True))


def of_trial(campaign: Campaign, trial: Trial) -> list[RoundCall]:
    """The calls that planned, wrote and reviewed it."""
    sent = sorted(campaign.calls.filter(round=trial.round, dropped=False), key=lambda call: call.sequence)
    return [brief(call) for call in sent if call.role == "planner" or trial.slot in call.slots]


def read_call(campaign: Campaign, key: str) -> LLMCall | None:
    if sent := re.fullmatch(r"(\d+)-(\d+)", key):
        call = campaign.calls.filter(opening=int(sent[1]), sequence=int(sent[2])).first()
        file = _file_of(campaign, call) if call else None
    else:
        number, dropped = int(key.removeprefix("dropped-")), key.startswith("dropped-")
        file = campaign.callfiles.filter(number=number, dropped=dropped).order_by("written").last()
        call = _last_call(campaign, file, dropped) if file else None
    if not file:
        return LLMCall(**dict(brief(call))) if call else None
    transcript = Transcript.objects.get(pk=file.call_id)
    from_file = brief(file)
    return LLMCall(
        **dict(brief(call) if call else from_file)
        | {"tokens": from_file.tokens, "truncated": file.truncated},
        prompt=transcript.prompt,
        reply=transcript.reply,
        reasoning=file.thoughts or None,
        empty=not transcript.reply.strip(),
    )


def _last_call(campaign: Campaign, like: Call | CallFile, only_dropped: bool) -> Call | None:
    calls = [
        call
        for call in campaign.calls.filter(number=like.number, role=like.role)
        if call.dropped or not only_dropped
    ]
    return max(calls, key=lambda call: (call.opening, call.sequence), default=None)


def _file_of(campaign: Campaign, call: Call) -> CallFile | None:
    """Of the calls that had one number, the last has the file and the last dropped one the dropped file."""
    if call.number is None:
        return None
    moved = call.dropped and call.opening < campaign.pulse.openings
    file = campaign.callfiles.filter(dropped=moved, number=call.number, role=call.role).first()
    return file if call == _last_call(campaign, call, moved) else None


def token_use(campaign: Campaign) -> TokenUse:
    answered: QuerySet[Any] = campaign.callfiles.all()
    sums = {f"sum_{name}": Sum(name) for name in Tokens.model_fields}
    by_round = []
    if campaign.pulse.opening:
        answered = campaign.calls.filter(error="", returned__isnull=False)
        rounds = answered.values("round").annotate(**sums).order_by("round")
        by_round = [RoundTokens(round=row["round"], tokens=_summed(row)) for row in rounds]
    total, dropped = Spending(), Spending()
    by_role: dict[tuple[str, str], RoleTokens] = {}
    counts = {"calls": Count("pk"), "cut": Count("pk", filter=Q(truncated=True)), "told": Count("truncated")}
    for row in answered.values("role", "model", "dropped").annotate(**counts, **sums):
        role = by_role.setdefault(
            (row["role"], row["model"]), RoleTokens(role=row["role"], model=row["model"])
        )
        for spending in (total, role, dropped) if row["dropped"] else (total, role):
            spending.calls += row["calls"]
            if row["told"]:
                spending.truncated = (spending.truncated or 0) + row["cut"]
                spending.truncation_reported += row["told"]
            spending.tokens = Tokens.sum([spending.tokens, _summed(row)])
    spent = total.tokens.total
    return TokenUse(
        total=total,
        dropped=dropped,
        per_accepted_factor=spent / campaign.accepted if spent is not None and campaign.accepted else None,
        by_role=sorted(by_role.values(), key=lambda role: (-(role.tokens.total or 0), role.role, role.model)),
        round_tokens=by_round,
    )


def _summed(row: Mapping[str, Any]) -> Tokens:
    return Tokens(**{name: row[f"sum_{name}"] for name in Tokens.model_fields})
