"""Writes what readers find, by the keys that the files use, and keeps the run's counters and records true."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import Count, Min, Sum

from portal.bulk import insert, slices, update
from portal.text import shorten, storable
from runs.finding import index
from runs.ingest.models import AwaitedParent
from runs.models import Candidate, Evaluation, ModelCall, Source, Transcript
from runs.recorder import ERROR_SUMMARY, Recorder, digest_of, finite

_FACTS = (
    "score",
    "error",
    "origin",
    "edit",
    "parents",
    "island",
    "generation",
    "digest",
    "repeat_of",
    "call_id",
)
_CALL = ("model", "prompt_tokens", "completion_tokens", "cost", "seconds", "created_at")


class FoundEvaluation(NamedTuple):
    """The fields of runs.models.Evaluation."""

    score: float | None
    valid: bool
    error: str = ""
    feedback: str = ""
    metrics: Mapping[str, Any] = {}
    output: str = ""
    seconds: float | None = None
    purpose: str = "search"


@dataclass(slots=True)
class FoundCandidate:
    key: str
    """Unique in the run, and the same at every reading."""
    files: dict[str, str]
    score: float | None
    """None unless it is valid."""
    origin: str
    error: str = ""
    edit: str = ""
    """diff, rewrite, crossover or repair, where the files say."""
    parents: Sequence[str] = ()
    """Keys, main one first. One that is not there yet is linked when it comes."""
    island: int | None = None
    generation: int | None = None
    created_at: datetime | None = None
    """If the files do not say, the time at which the run began."""
    call: str | None = None
    """The key of a call that has been put."""
    repeat_of: str | None = None
    """The key of an earlier candidate whose text and evaluations it shares."""
    evaluations: Sequence[FoundEvaluation] = field(default=())


@dataclass(slots=True)
class FoundCall:
    key: str
    model: str
    system: str = ""
    prompt: str = ""
    reply: str = ""
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    seconds: float | None = None
    created_at: datetime | None = None
    cost: float | None = None


class Placed(NamedTuple):
    id: int
    number: int


class Store(Recorder):
    """A recorder for imports. Putting a key again replaces what it held, and keeps its id and number."""

    def placed(self, keys: Iterable[str]) -> dict[str, Placed]:
        """Those of the candidates that exist."""
        found = self._by_key(Candidate, keys, "id", "number")
        return {key: Placed(*row) for key, row in found.items()}

    def put_candidates(self, found: Iterable[FoundCandidate]) -> dict[str, Placed]:
        """New keys are numbered in the order given."""
        run, latest = self.run, {each.key: each for each in found}
        named = {key for each in latest.values() for key in (each.key, each.repeat_of, *each.parents) if key}
        known = self.placed(named | latest.keys())
        numbers = {key: place.number for key, place in known.items()}
        new = [each for key, each in latest.items() if key not in known]
        first = run.candidate_count
        numbers |= {each.key: number for number, each in enumerate(new, first)}
        calls = self.call_ids({each.call for each in latest.values() if each.call})

        def facts(each: FoundCandidate) -> tuple[Any, ...]:
            return (
                *(finite(each.score), shorten(each.error, ERROR_SUMMARY), each.origin, each.edit),
                *(_linked(each.parents, numbers, numbers[each.key]), each.island, each.generation),
                *(digest_of(each.files), numbers.get(each.repeat_of or ""), calls.get(each.call or "")),
                each.created_at or run.created_at,
            )

        if replaced := [known[key].number for key in latest if key in known]:
            self.revised_from(min(replaced))
        self._replace({known[key]: facts(each) for key, each in latest.items() if key in known})
        rows = [(run.pk, each.key, numbers[each.key], self._tally(each), *facts(each)) for each in new]
        insert(Candidate, ("run", "key", "number", "is_record", *_FACTS, "created_at"), rows)
        ids = run.candidates.filter(number__gte=first).order_by("number").values_list("pk", "number")
        known |= {each.key: Placed(*row) for each, row in zip(new, ids, strict=True)}
        self._attach([(known[key].id, each) for key, each in latest.items()], numbers)
        self._adopt([each.key for each in new])
        return {key: known[key] for key in latest}

    def remove_candidates(self, *, first: int = 0) -> None:
        """Remove those numbered `first` and up, with the rows that refer to them."""
        run = self.run
        for part in slices(reversed(range(first, run.candidate_count))):
            run.candidates.filter(number__range=(part[-1], part[0])).delete()
        run.candidate_count = min(first, run.candidate_count)
        for child in run.candidates.only("run", "parents").iterator():
            if any(parent >= first for parent in child.parents):
                child.parents = [parent for parent in child.parents if parent < first]
                child.save(update_fields=["parents"])
        self.revised_from(first)
        index.forget_from(run, first)
        self._rank_from(first)

    def redirect_parents(self, originals: Mapping[str, str]) -> None:
        """Let children of copies, which are not candidates, descend from the originals."""
        links = AwaitedParent.objects.filter(run=self.run)
        for link in links.iterator():
            if originals.keys() & link.all_parents:
                link.key = originals.get(link.key, link.key)
                link.all_parents = [originals.get(key, key) for key in link.all_parents]
                link.save()
        self._adopt(list(self.placed(originals.values())))

    def number_by_time(self) -> None:
        """For a format whose candidates come in no fixed order, so that numbers do not depend on it."""
        found = self.run.candidates.values_list("created_at", "key", "pk", "number", "parents", "repeat_of")
        rows = [row[2:] for row in sorted(found)]
        moved: dict[Any, int] = {row[1]: number for number, row in enumerate(rows) if row[1] != number}
        if not moved:
            return
        # No two may share a number even for a moment.
        update(Candidate, ["number"], [(-1 - number, pk) for pk, number, _, _ in rows if number in moved])
        changed = [
            (moved.get(number, number), [moved.get(it, it) for it in parents], moved.get(same, same), pk)
            for pk, number, parents, same in rows
            if not moved.keys().isdisjoint([number, same, *parents])
        ]
        update(Candidate, ["number", "parents", "repeat_of"], changed)
        self.revised_from(min(moved))
        index.forget_from(self.run, min(moved))
        self._rank_from(min(moved))

    def call_ids(self, keys: Iterable[str]) -> dict[str, int]:
        return {key: row[0] for key, row in self._by_key(ModelCall, keys, "id").items()}

    def put_calls(self, found: Iterable[FoundCall]) -> dict[str, int]:
        """Returns the id of each."""
        run, latest = self.run, {call.key: call for call in found}
        known, rows = self.call_ids(latest), []
        self._revise_calls(known.values())
        if latest:
            self.calls_revised_since(min(call.created_at or run.created_at for call in latest.values()))
        for key, call in latest.items():
            at = call.created_at or run.created_at
            used = (call.prompt_tokens, call.completion_tokens, finite(call.cost))
            values = (call.model, *used, finite(call.seconds), at)
            if key in known:
                ModelCall.objects.filter(pk=known[key]).update(**dict(zip(_CALL, values, strict=True)))
            else:
                rows.append((run.pk, key, *values))
                self.count_call(*used)
        insert(ModelCall, ("run", "key", *_CALL), rows)
        for part in slices(known.values()):
            Transcript.objects.filter(pk__in=part).delete()
        if known:
            self._count_calls()
        ids = self.call_ids(latest)
        texts = [(ids[key], call.system, call.prompt, call.reply) for key, call in latest.items()]
        insert(Transcript, ("call", "system", "prompt", "reply"), texts)
        return ids

    def remove_calls(self, keys: Collection[str] | None = None) -> None:
        """By default, all."""
        calls = self.run.calls.values_list("pk", flat=True) if keys is None else self.call_ids(keys).values()
        self._revise_calls(calls)
        for part in slices(calls):
            Candidate.objects.filter(call__in=part).update(call=None)
            ModelCall.objects.filter(pk__in=part).delete()
        self._count_calls()

    def _revise_calls(self, ids: Iterable[int]) -> None:
        for part in slices(ids):
            self.calls_revised_since(
                ModelCall.objects.filter(pk__in=part).aggregate(at=Min("created_at"))["at"]
            )

    def _by_key(self, model: Any, keys: Iterable[str], *columns: str) -> dict[str, Any]:
        """A look in the index for each key. Given a long IN list, PostgreSQL reads the whole run."""
        given, found = {storable(key): key for key in keys}, dict[str, Any]()
        row = f"FROM {model._meta.db_table} WHERE run_id = {self.run.pk:d} AND key = column1"
        wanted = ", ".join(f"(SELECT {column} {row})" for column in columns)
        with connection.cursor() as cursor:
            for part in slices(given):
                asked = ", ".join(["(%s)"] * len(part))
                cursor.execute(f"SELECT column1, {wanted} FROM (VALUES {asked}) AS asked", part)
                found |= {given[key]: values for key, *values in cursor.fetchall() if values[0] is not None}
        return found

    def _tally(self, new: FoundCandidate) -> bool:
        self.run.candidate_count += 1
        return self.count_score(finite(new.score), self.run.candidate_count - 1)

    def _replace(self, changed: Mapping[Placed, tuple[Any, ...]]) -> None:
        rescored = []
        for part in slices(changed):
            ids = [place.id for place in part]
            rows = Candidate.objects.filter(pk__in=ids).values_list("pk", *_FACTS, "created_at")
            before = {row[0]: row[1:] for row in rows}
            for place in part:
                if (now := changed[place]) != before[place.id]:
                    update(Candidate, (*_FACTS, "created_at"), [(*now, place.id)])
                    index.forget_from(self.run, place.number)
                    rescored += [place.number] * (now[0] != before[place.id][0])
            Source.objects.filter(candidate__in=ids).delete()
            Evaluation.objects.filter(candidate__in=ids).delete()
            AwaitedParent.objects.filter(child__in=ids).delete()
        if rescored:
            self._rank_from(min(rescored))

    def _attach(self, put: Sequence[tuple[int, FoundCandidate]], numbers: Mapping[str, int]) -> None:
        insert(Source, ("candidate", "files"), [(pk, each.files) for pk, each in put])
        evaluations = [(pk, *evaluation) for pk, each in put for evaluation in each.evaluations]
        insert(Evaluation, ("candidate", *FoundEvaluation._fields), evaluations)
        awaited = [
            (self.run.pk, key, pk, list(each.parents))
            for pk, each in put
            for key in each.parents
            if key not in numbers
        ]
        insert(AwaitedParent, ("run", "key", "child", "all_parents"), awaited)

    def _adopt(self, arrived: Sequence[str]) -> None:
        waiting = AwaitedParent.objects.filter(run=self.run)
        for part in slices(arrived) if waiting.exists() else ():
            for link in waiting.filter(key__in=part).select_related("child"):
                numbers = {key: place.number for key, place in self.placed(link.all_parents).items()}
                link.child.parents = _linked(link.all_parents, numbers, link.child.number)
                link.child.save(update_fields=["parents"])
                self.revised_from(link.child.number)
                link.delete()

    def _rank_from(self, first: int) -> None:
        run, rows = self.run, self.run.candidates
        rows.filter(number__gte=first, is_record=True).update(is_record=False)
        best = rows.filter(is_record=True).order_by("-number").values_list("score", "number").first()
        run.best_score, run.best_number = best or (None, None)
        valid = rows.filter(score__isnull=False)
        run.valid_count = valid.filter(number__lt=first).count()
        later = valid.filter(number__gte=first).order_by("number").values_list("score", "number")
        for part in slices(number for score, number in later if self.count_score(score, number)):
            rows.filter(number__in=part).update(is_record=True)

    def _count_calls(self) -> None:
        run = self.run
        sums = run.calls.aggregate(
            n=Count("pk"),
            priced=Count("cost"),
            paid=Sum("cost"),
            sent=Sum("prompt_tokens"),
            got=Sum("completion_tokens"),
        )
        run.call_count, run.prompt_tokens, run.completion_tokens = sums["n"], sums["sent"], sums["got"]
        run.cost, run.unpriced_calls = sums["paid"], sums["n"] - sums["priced"]


def _linked(keys: Sequence[str], numbers: Mapping[str, int], own: int) -> list[int]:
    return list(dict.fromkeys(numbers[key] for key in keys if numbers.get(key, own) != own))
