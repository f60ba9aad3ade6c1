"""The one way that anything is written to a run, so that its counters and revision stay true."""

import hashlib
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import IO, TypeVar

from django.db import transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from portal import blobs, bulk
from portal.bulk import slices
from portal.errors import SkerryError
from portal.prepared import planned
from portal.text import shorten
from runs.models import (
    ENDED,
    SET_ASIDE,
    Candidate,
    Evaluation,
    Flag,
    Level,
    ModelCall,
    Run,
    RunState,
    Source,
    Transcript,
)

ERROR_SUMMARY = 400

N = TypeVar("N", int, float)


@dataclass(frozen=True)
class NewCandidate:
    """Unsaved rows. The recorder sets the run, number and links, and the digest if there is none."""

    candidate: Candidate
    files: Mapping[str, str]
    evaluations: Sequence[Evaluation] = ()


def digest_of(files: Mapping[str, str]) -> str:
    if not files:
        return ""
    digest = hashlib.blake2b(digest_size=16)
    for name, text in sorted(files.items()):
        digest.update(f"{len(name)} {len(text)} {name}{text}".encode(errors="replace"))
    return digest.hexdigest()


class Recorder:
    def __init__(self, run: Run) -> None:
        self.run = run

    def add_calls(self, calls: Sequence[tuple[ModelCall, Transcript]]) -> None:
        run = self.run
        for call, _ in calls:
            call.run_id = run.pk
            self.count_call(call.prompt_tokens, call.completion_tokens, call.cost)
        bulk.create([call for call, _ in calls])
        for call, transcript in calls:
            transcript.call_id = call.pk
        bulk.create([transcript for _, transcript in calls])

    def count_call(
        self, prompt_tokens: int | None, completion_tokens: int | None, cost: float | None
    ) -> None:
        run = self.run
        run.call_count += 1
        run.prompt_tokens = add_known(run.prompt_tokens, prompt_tokens)
        run.completion_tokens = add_known(run.completion_tokens, completion_tokens)
        run.cost = add_known(run.cost, cost)
        run.unpriced_calls += cost is None

    def add_candidates(self, added: Sequence[NewCandidate]) -> None:
        """Numbers go up from `run.candidate_count`, in the order given."""
        for new in added:
            new.candidate.digest = new.candidate.digest or digest_of(new.files)
            self._count(new.candidate)
        bulk.create([new.candidate for new in added])
        bulk.create([Source(candidate_id=new.candidate.pk, files=new.files) for new in added])
        for new in added:
            for evaluation in new.evaluations:
                evaluation.candidate_id = new.candidate.pk
                evaluation.score = finite(evaluation.score)
        bulk.create([evaluation for new in added for evaluation in new.evaluations])

    def _count(self, candidate: Candidate) -> None:
        run = self.run
        candidate.run_id, candidate.number = run.pk, run.candidate_count
        candidate.error = shorten(candidate.error, ERROR_SUMMARY)
        candidate.score = finite(candidate.score)
        run.candidate_count += 1
        if candidate.flag:
            run.flagged_count += 1
            run.valid_count += candidate.valid
        else:
            candidate.is_record = self.count_score(candidate.score, candidate.number)

    def count_score(self, score: float | None, number: int) -> bool:
        """Returns whether it beats all before it."""
        run = self.run
        if score is None:
            return False
        run.valid_count += 1
        if run.best_score is not None and score <= run.best_score:
            return False
        run.best_score, run.best_number = score, number
        return True

    def flag(self, numbers: Collection[int], flag: Flag) -> None:
        """Set candidates aside, with all that share their texts, and work out the records without them."""
        rows = self.run.candidates
        for part in slices(numbers):
            digests = list(rows.filter(number__in=part).exclude(digest="").values_list("digest", flat=True))
            for chosen in (rows.filter(number__in=part), rows.filter(digest__in=digests)):
                if fresh := list(chosen.filter(flag="").values_list("number", flat=True)):
                    self.run.flagged_count += chosen.filter(flag="").update(flag=flag)
                    self.revised_from(min(fresh))
        fallen = rows.filter(is_record=True).exclude(flag="").order_by("number").first()
        if fallen:
            self._find_records_from(fallen.number)

    def _find_records_from(self, first: int) -> None:
        rows = self.run.candidates
        rows.filter(is_record=True, number__gte=first).update(is_record=False)
        last = rows.filter(is_record=True).order_by("-number").values_list("standing", "number").first()
        self.run.best_score, self.run.best_number = last or (None, None)
        best, records = last[0] if last else SET_ASIDE, []
        better = rows.filter(standing__gt=best).order_by("-standing", "number")
        for standing, number in sorted(better.values_list("standing", "number"), key=lambda row: row[1]):
            if standing > best:
                best = self.run.best_score = standing
                self.run.best_number = number
                records.append(number)
        for part in slices(records):
            rows.filter(number__in=part).update(is_record=True)

    def revised_from(self, number: int) -> None:
        """Say that candidates from this one on, or their first evaluations, are no longer as recorded."""
        self._drop_summaries(Q(upto__gt=number))

    def calls_revised_since(self, moment: datetime) -> None:
        """Say that calls of this time or later were changed, or were added long after they were made."""
        self._drop_summaries(Q(until__gte=moment))

    def _drop_summaries(self, outdated: Q) -> None:
        run = self.run
        run.rewrites += 1
        if run.summaries.filter(outdated).delete()[0]:
            run.summarised = 0  # so that the sweep looks again; a worker goes on from what is left

    def log(self, message: str, level: Level = Level.INFO) -> None:
        self.run.events.create(message=message, level=level)

    def set_state(self, state: RunState, message: str, level: Level = Level.INFO) -> None:
        run, now = self.run, timezone.now()
        run.state, run.error, run.error_type = state, "", ""
        run.ended_at = now if state in ENDED else None
        if state == RunState.RUNNING:
            run.paced_at, run.paced_from = now, run.candidate_count
        self.log(message, level)

    def fail(self, error: SkerryError) -> None:
        self.set_state(RunState.FAILED, str(error), Level.ERROR)
        self.run.error, self.run.error_type = str(error), error.error_type


@contextmanager
def recording(run_id: int) -> Iterator[Recorder]:
    """A transaction that holds the run's row, and saves the changes made to `recorder.run`."""
    with transaction.atomic():
        run = current(run_id, locked=True)
        before = dict(vars(run))
        yield Recorder(run)
        run.revision += 1
        changed = {name: value for name, value in vars(run).items() if value != before.get(name, value)}
        bulk.update(Run, list(changed), [[*changed.values(), run_id]])


def current(run_id: int, *, locked: bool = False) -> Run:
    if not (found := _with_id(run_id, locked=locked)):
        raise Run.DoesNotExist(f"There is no run {run_id}.")
    return found[0]


@planned
def _with_id(run_id: int, *, locked: bool) -> QuerySet[Run]:
    return (Run.objects.select_for_update() if locked else Run.objects).filter(pk=run_id)


def add_artifact(run_id: int, name: str, content: IO[bytes]) -> None:
    """Store a file, replacing any of that name. Call it outside a transaction: the file may be large."""
    digest, size = blobs.put(content)
    with recording(run_id) as recorder:
        recorder.run.artifacts.update_or_create(name=name, defaults={"digest": digest, "size": size})


def add_known(total: N | None, amount: N | None) -> N | None:
    return total if amount is None else (total or 0) + amount


def finite(score: float | None) -> float | None:
    return score if score is not None and math.isfinite(score) else None
