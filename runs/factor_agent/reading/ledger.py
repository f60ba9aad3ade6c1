"""ledger.jsonl: a trial and a candidate for each line of a round that the state counts."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import NamedTuple

from runs.factor_agent import formats, measures, reasons
from runs.factor_agent.models import Campaign, Line, Trial
from runs.factor_agent.reading.tallies import Tallies
from runs.factor_agent.reading.text import json_text
from runs.ingest.contract import Chunk, FoundCandidate, FoundEvaluation, Reading, Store, insert

FILE = "ledger.jsonl"
_ROUND_OF_DAMAGED = re.compile(rb'\{"round": ([0-9]{1,9}),')
_COLUMNS = [
    *("campaign", "number", "round", "slot", "status", "parent", "action", "mechanism", "fingerprint"),
    *("kind", "symptoms", "refusal", "evaluated", "score", "correlation", "coverage", "description", "words"),
]
_SHARED_METRICS = ("ic_mean", "ic_t", "partial_ic_mean", "partial_ic_t", "nearest_correlation", "coverage")
_NO_DIRECTION = formats.Direction()


class Parsed(NamedTuple):
    line: formats.LedgerLine
    text: str


class Parent(NamedTuple):
    id: str
    number: int


def parse(data: bytes) -> Parsed:
    text = json_text(data)
    return Parsed(formats.LedgerLine.model_validate_json(text), text)


def read(reading: Reading, campaign: Campaign) -> None:
    if campaign.rounds_written.filter(number__gt=campaign.rounds).exists():
        with reading.commit() as store:  # the folder was put back to an earlier state
            _forget(reading, store, campaign)
            reading.rewind(FILE)
    parents = _Parents(campaign)
    for whole in reading.tail(FILE, parse):
        # A resume removes the lines of an uncounted round, so the cursor never passes the first of them.
        uncounted = next((line for line in whole.lines if line.value.line.round > campaign.rounds), None)
        chunk = whole.before(uncounted) if uncounted else whole
        slots = _Slots(campaign, *(() if chunk.restarted else reading.recall("last slot", ())))
        found = list(slots.number(chunk))
        with reading.commit(chunk) as store:
            if chunk.restarted:
                _forget(reading, store, campaign)
                parents = _Parents(campaign)
            reading.remember("last slot", [slots.round, slots.slot])
            if found:
                _write(store, campaign, found, parents)
        if uncounted:
            break


def _forget(reading: Reading, store: Store, campaign: Campaign) -> None:
    for rows in (campaign.trials, campaign.lines, campaign.rounds_written, campaign.tallies):
        rows.all().delete()
    store.remove_candidates()
    reading.remember("last slot", None)
    campaign.evaluated = campaign.accepted = campaign.failed = 0
    campaign.quoted_correlation_limit = None
    campaign.save()


class _Slots:
    """A slot is a line's place in its round. A damaged line keeps its own, so that later ids stay true."""

    def __init__(self, campaign: Campaign, round_number: int = 0, slot: int = -1) -> None:
        self._campaign, self.round, self.slot = campaign, round_number, slot

    def number(self, chunk: Chunk[Parsed]) -> Iterator[tuple[int, Parsed]]:
        whole = {line.number: line.value for line in chunk.lines}
        for number, text in enumerate(chunk.data.split(b"\n")[:-1], chunk.start.line + 1):
            parsed = whole.get(number)
            if parsed and parsed.line.round >= self.round:
                yield self._next(parsed.line.round), parsed
            elif parsed:
                chunk.damage[number] = (
                    f"A trial of round {parsed.line.round} cannot follow round {self.round}."
                )
            elif number in chunk.damage:
                self._next(self.round + self._begins_a_round(text))

    def _begins_a_round(self, damaged: bytes) -> bool:
        if claim := _ROUND_OF_DAMAGED.match(damaged):
            return int(claim[1]) == self.round + 1
        log = self._campaign.round_logs.get(self.round)
        return not self.round or (log is not None and self.slot + 1 == sum(log.quota.values()))

    def _next(self, round_number: int) -> int:
        self.round, self.slot = round_number, self.slot + 1 if round_number == self.round else 0
        return self.slot


class _Parents:
    """Finds a trial of an earlier round by its id or, as older runs name it, by its label."""

    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._rounds: dict[int, dict[str, Parent]] = {}

    def find(self, name: str | None, child_round: int) -> Parent | None:
        if not name:
            return None
        number = place[0] if (place := reasons.place_of(name)) else reasons.accepted_round(name)
        if number is None or number >= child_round:
            return None
        return self._of(number).get(name)

    def add(self, round_number: int, slot: int, number: int, kind: str, description: str) -> None:
        """Each trial, before it is written. Of two with one label, the first is found."""
        known = self._of(round_number) if slot else self._rounds.setdefault(round_number, {})
        parent = Parent(reasons.trial_id(round_number, slot), number)
        known[parent.id] = parent
        if kind == reasons.ACCEPTED:
            known.setdefault(reasons.label_of(description, round_number), parent)

    def _of(self, round_number: int) -> dict[str, Parent]:
        if round_number not in self._rounds:
            self._rounds[round_number] = {}
            trials = self._campaign.trials.filter(round=round_number).order_by("slot")
            for trial in trials.values_list("slot", "number", "kind", "description"):
                self.add(round_number, *trial)
        return self._rounds[round_number]


def _write(store: Store, campaign: Campaign, found: list[tuple[int, Parsed]], parents: _Parents) -> None:
    tallies, candidates, trials, lines = Tallies(campaign), [], [], []
    span = found[0][1].line.round, found[-1][1].line.round
    attempts = campaign.attempts.filter(round__range=span, ended=True).order_by("round", "opening")
    ends = dict(attempts.values_list("round", "last_event"))
    for number, (slot, (line, text)) in enumerate(found, store.run.candidate_count):
        direction, metrics = line.direction or _NO_DIRECTION, line.metrics
        parent, counted = parents.find(direction.parent, line.round), tallies.count(number, line)
        description = line.text("description")
        searched = [description, line.text("hypothesis"), line.text("code"), *counted.known_factors]
        parents.add(line.round, slot, number, counted.kind, description)
        trials.append(
            (
                *(campaign.pk, number, line.round, slot, line.status, parent and parent.number),
                *(direction.action, direction.mechanism_type, line.fingerprint or ""),
                *(counted.kind, counted.symptoms, counted.refusal, metrics is not None),
                *(measures.score(metrics), metrics and measures.largest_correlation(metrics)),
                *(metrics and metrics.coverage, description, "\n".join(searched).casefold()),
            )
        )
        lines.append((campaign.pk, number, text))
        candidates.append(_candidate(line, slot, parent, ends.get(line.round)))
    insert(Trial, _COLUMNS, trials)
    insert(Line, ("campaign", "number", "text"), lines)
    store.put_candidates(candidates)
    tallies.save()


def _candidate(
    line: formats.LedgerLine, slot: int, parent: Parent | None, ended: datetime | None
) -> FoundCandidate:
    score, refusal, code = measures.score(line.metrics), "\n".join(line.reasons), line.text("code")
    error = refusal if score is None else ""
    evaluations = []
    if line.metrics:
        metrics = {name: getattr(line.metrics, name) for name in _SHARED_METRICS} | {"status": line.status}
        evaluations.append(
            FoundEvaluation(score, score is not None, error, "" if error else refusal, metrics)
        )
    return FoundCandidate(
        key=reasons.trial_id(line.round, slot),
        files={"factor.py": code} if code else {},
        score=score,
        origin=(line.direction and line.direction.action) or "proposer",
        error=error,
        parents=[parent.id] if parent else (),
        generation=line.round,
        created_at=ended,
        evaluations=evaluations,
    )
