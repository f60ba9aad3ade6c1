"""events.jsonl, folded into openings, attempts at rounds and their calls."""

import re
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple

from django.db.models import Max
from pydantic import ValidationError

from portal import bulk
from runs.factor_agent import formats
from runs.factor_agent.models import Attempt, Call, Campaign, Pick, Step
from runs.factor_agent.pulse import Pulse, Tokens
from runs.factor_agent.reading.text import json_text
from runs.ingest.contract import Reading, Store, insert

FILE = "events.jsonl"
_EVENT_START = b'{"schema": 1, "type":'
_STOPS_BETWEEN_ROUNDS = ("max_rounds", "max_trials", "patience")
_CALL_COLUMNS = [column.attname for column in Call._meta.concrete_fields if not column.primary_key]


class Parsed(NamedTuple):
    event: formats.AnyEvent | None
    """None for a type that a newer factor-agent added."""
    after_a_tear: bool = False


def parse(line: bytes) -> Parsed:
    try:
        return Parsed(formats.EVENT.validate_json(json_text(line)))
    except ValueError as error:
        if isinstance(error, ValidationError) and error.errors()[0]["type"] == "union_tag_invalid":
            return Parsed(None)
        # After a crash, the next opening's event is glued to the torn line.
        if (start := line.rfind(_EVENT_START)) > 0:
            return Parsed(parse(line[start:]).event, after_a_tear=True)
        raise


def read(reading: Reading, campaign: Campaign) -> None:
    for chunk in reading.tail(FILE, parse):
        for line in chunk.lines:
            if line.value.after_a_tear:
                chunk.damage[line.number] = (
                    "A crash cut this line short. The event that follows on it was read."
                )
        with reading.commit(chunk) as store:
            if chunk.restarted:
                _forget(store, campaign)
            changes = _Changes(store, campaign)
            for line in chunk.lines:
                if line.value.event:
                    changes.fold(line.value.event)
            changes.flush()
            campaign.pulse_data = campaign.pulse.model_dump(mode="json")
            campaign.save()


def _forget(store: Store, campaign: Campaign) -> None:
    for rows in (campaign.openings, campaign.attempts, campaign.calls):
        rows.all().delete()
    store.run.candidates.update(created_at=store.run.created_at)
    store.revised_from(0)
    campaign.pulse = Pulse()


@dataclass
class _Playing:
    attempt: Attempt
    steps: list[formats.Event] = field(default_factory=list)
    picks: list[formats.Pick] = field(default_factory=list)


class _Changes:
    """Gathers one chunk's changes, so that the steps of a round that ends within it are never written."""

    def __init__(self, store: Store, campaign: Campaign) -> None:
        self.store, self.campaign, self.pulse = store, campaign, campaign.pulse
        self.rounds: dict[int, _Playing] = {}
        self.calls: dict[int, Call] = {}
        # No later round has rows, which spares a first reading two queries for each.
        self._last_begun = campaign.attempts.aggregate(last=Max("round", default=-1))["last"]
        self._last_written = campaign.rounds_written.aggregate(last=Max("number", default=-1))["last"]

    def fold(self, event: formats.AnyEvent) -> None:
        campaign = self.campaign
        if isinstance(event, formats.Opening):
            self._drop_after(event.rounds)
            campaign.openings.create(number=self.pulse.openings + 1, event=event.model_dump(mode="json"))
        elif isinstance(event, formats.Stopped):
            self.flush()
            last = campaign.attempts.filter(opening=self.pulse.openings).order_by("round").last()
            if last and not last.ended and event.by not in _STOPS_BETWEEN_ROUNDS:
                self._drop_after(last.round - 1)
        else:
            if isinstance(event, formats.CallEvent) and (event.type, event.call) == ("call_start", 1):
                self._make_up_for_a_lost_resume(event)
            self._play(self._playing(event), event)
        self.pulse.follow(event)

    def _make_up_for_a_lost_resume(self, first_call: formats.CallEvent) -> None:
        """Calls count from 1 at each opening, and would otherwise replace those of the one before."""
        self.flush()
        if self.pulse.opening and self.campaign.calls.filter(opening=self.pulse.openings).exists():
            resume = {"type": "resume", "time": first_call.time, "rounds": max(0, first_call.round - 1)}
            self.fold(self.pulse.opening.model_copy(update=resume))

    def _drop_after(self, written: int) -> None:
        self.flush()
        self.campaign.attempts.filter(round__gt=written).update(dropped=True)
        # The memory that a distiller's answer made is kept, and so is its file.
        calls = self.campaign.calls.filter(round__gt=written)
        calls.exclude(role="distiller", number__isnull=False).update(dropped=True)

    def _playing(self, event: formats.InRound) -> _Playing:
        if event.round not in self.rounds:
            place = {"campaign": self.campaign, "round": event.round, "opening": self.pulse.openings}
            begun = None
            if event.round <= self._last_begun:
                begun = Attempt.objects.filter(**place).defer("plan").first()
            self.rounds[event.round] = _Playing(
                begun or Attempt(**place, started=self.pulse.round_began or event.time)
            )
        return self.rounds[event.round]

    def _play(self, playing: _Playing, event: formats.InRound) -> None:
        attempt = playing.attempt
        attempt.last_event = event.time
        if isinstance(event, formats.SlotEvent):
            playing.steps.append(event)
            if isinstance(event, formats.Admission) and event.threshold is not None:
                attempt.threshold = event.threshold
        elif isinstance(event, formats.CallEvent):
            self._call(event)
        elif isinstance(event, formats.Plan):
            attempt.plan = event.model_dump(mode="json")
            playing.picks += event.picked
        elif isinstance(event, formats.Evaluating):
            attempt.evaluation = event.time
        else:
            attempt.ended = True
            if event.round <= self._last_written:
                self._date_trials(event)

    def _date_trials(self, end: formats.InRound) -> None:
        if numbers := list(self.campaign.trials.filter(round=end.round).values_list("number", flat=True)):
            written = self.store.run.candidates.filter(number__range=(min(numbers), max(numbers)))
            written.update(created_at=end.time)
            self.store.revised_from(min(numbers))

    def _call(self, event: formats.CallEvent) -> None:
        place = {"campaign_id": self.campaign.pk, "opening": self.pulse.openings, "sequence": event.call}
        told = {name: getattr(event, name) for name in ("round", "role", "model", "group", "slots")}
        call = None
        if event.type == "call_end":
            call = self.calls.get(event.call) or Call.objects.filter(**place).first()
        call = call or Call(**place, **told, sent=event.time - timedelta(seconds=event.seconds or 0))
        self.calls[event.call] = call
        if event.type == "call_end":
            call.returned, call.seconds, call.truncated = event.time, event.seconds, event.truncated
            call.error = event.error or ""
            call.number = int(name[1]) if (name := re.match(r"([0-9]{1,9})-", event.file or "")) else None
            for column, count in Tokens.of(event):
                setattr(call, column, count)

    def flush(self) -> None:
        played = self.rounds.values()
        for attempt in (it.attempt for it in played if it.attempt.pk):
            attempt.save()
            if attempt.ended:
                attempt.steps.all().delete()
        bulk.create([it.attempt for it in played if not it.attempt.pk])
        self._last_begun = max([self._last_begun, *self.rounds])
        insert(
            Pick, ("attempt", "trial"), [(it.attempt.pk, pick.trial) for it in played for pick in it.picks]
        )
        steps = [(it.attempt.pk, step) for it in played if not it.attempt.ended for step in it.steps]
        insert(Step, ("attempt", "event"), [(pk, step.model_dump(mode="json")) for pk, step in steps])
        if self.calls:
            self.campaign.calls.filter(opening=self.pulse.openings, sequence__in=self.calls).delete()
            insert(
                Call,
                _CALL_COLUMNS,
                [[getattr(c, name) for name in _CALL_COLUMNS] for c in self.calls.values()],
            )
        self.rounds, self.calls = {}, {}
