"""Counts that are kept as trials arrive, so that the funnel and the findings need no scan."""

import hashlib
from dataclasses import dataclass
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from portal import bulk
from runs.factor_agent import diagnosis, measures, reasons
from runs.factor_agent.formats import LedgerLine
from runs.factor_agent.models import Campaign, Round, Tally, Topic
from runs.ingest.contract import insert

_COUNTS = ("first", "stage", "text", "trials", "evaluated", "accepted")
_values = attrgetter(*_COUNTS)


class Counted(NamedTuple):
    kind: str
    symptoms: int
    refusal: str
    known_factors: list[str]


@dataclass(slots=True)
class _Count:
    first: int
    stage: str
    text: str
    trials: int = 0
    evaluated: int = 0
    accepted: int = 0


@lru_cache(maxsize=256)
def _key(text: str) -> str:
    return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()


class Tallies:
    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._counts: dict[str, dict[str, _Count]] = {topic: {} for topic in Topic.values}
        self._rounds: dict[int, Round] = {}

    def count(self, number: int, line: LedgerLine) -> Counted:
        evaluated, accepted = line.metrics is not None, line.status == reasons.ACCEPTED

        def add(topic: Topic, text: str, alike: str = "") -> str:
            counts, key = self._counts[topic], _key(alike or text)
            count = counts.get(key) or counts.setdefault(key, _Count(number, line.stage, text))
            count.trials += 1
            count.evaluated += evaluated
            count.accepted += accepted
            return key

        kind, refusal = reasons.kind_of(line.status, line.stage, line.reasons), ""
        add(Topic.KIND, kind)
        if line.direction:
            add(Topic.MECHANISM, line.direction.mechanism_type)
        if not evaluated:
            reason = line.reasons[0] if line.reasons else ""
            refusal = add(Topic.REFUSAL, reason, f"{line.stage} {reasons.normalised(reason)}")
        resembled = {label for label, _ in reasons.resemblances(line)}
        known = sorted(filter(reasons.is_known, resembled))
        for label in known:
            add(Topic.KNOWN_FACTOR, label)
        for label in filter(reasons.accepted_round, resembled):
            add(Topic.ACCEPTED_FACTOR, label)
        symptoms = diagnosis.symptoms(line, resembled)
        for symptom in symptoms:
            add(Topic.SYMPTOM, str(symptom.name))
        self._add_to_totals(line)
        return Counted(kind, sum(symptoms), refusal, known)

    def _add_to_totals(self, line: LedgerLine) -> None:
        campaign = self._campaign
        if line.round not in self._rounds:
            place = {"campaign": campaign, "number": line.round}
            begun = None if self._rounds else Round.objects.filter(**place).first()  # rounds only go up
            self._rounds[line.round] = begun or Round(**place)
        totals = self._rounds[line.round]
        totals.trials += 1
        campaign.failed += line.status == "failed"
        for each in (totals, campaign):
            each.evaluated += line.metrics is not None
            each.accepted += line.status == reasons.ACCEPTED
        score = measures.score(line.metrics)
        if score is not None and (totals.best_score is None or score > totals.best_score):
            totals.best_score = score
        for reason in line.reasons:
            if (threshold := reasons.quoted_threshold(reason)) is not None:
                totals.quoted_threshold = threshold
            elif (limit := reasons.quoted_correlation_limit(reason)) is not None:
                campaign.quoted_correlation_limit = limit

    def save(self) -> None:
        campaign, replaced = self._campaign, []
        keys = {key for counts in self._counts.values() for key in counts}
        earlier = campaign.tallies.filter(topic__in=self._counts, key__in=keys)
        for pk, topic, key, *values in earlier.values_list("pk", "topic", "key", *_COUNTS):
            if new := self._counts[topic].get(key):
                first, stage, text, trials, evaluated, accepted = values
                sums = new.trials + trials, new.evaluated + evaluated, new.accepted + accepted
                self._counts[topic][key] = _Count(first, stage, text, *sums)
                replaced.append(pk)
        bulk.delete(Tally, replaced)
        rows = [
            (campaign.pk, topic, key, *_values(count))
            for topic, counts in self._counts.items()
            for key, count in counts.items()
        ]
        insert(Tally, ("campaign", "topic", "key", *_COUNTS), rows)
        for totals in (it for it in self._rounds.values() if it.pk):
            totals.save()
        bulk.create([it for it in self._rounds.values() if not it.pk])
        campaign.save()
