"""A search's dealings with the database.

A reply becomes a Job the moment it arrives, and a Candidate once it is scored.
"""

import math
import time
from collections.abc import Collection, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from django.db.models import QuerySet

from fleet import endings, jobs, lineage, replay
from fleet.endings import Ending
from fleet.engine.programs import Files, UnusableReplyError
from fleet.models import Job, Search
from fleet.money.purse import Purse
from fleet.providers.base import Proposal, Request
from fleet.strategies import strategy_of
from fleet.trust import reviewing
from portal import bulk, leases
from portal.errors import InvalidArgumentError, SkerryError
from portal.limits import CANDIDATE_BYTES
from portal.models import Lease
from portal.prepared import planned
from runs.models import ACTIVE, Candidate, Evaluation, Level, Run, RunState
from runs.recorder import NewCandidate, Recorder, current, recording

SEED = "seed"
CLOCK_SECONDS = 5  # how much running time a crash may leave uncounted


class Answer(NamedTuple):
    request: Request
    proposal: Proposal


def new_job(search: Search, files: Files, context: dict[str, Any]) -> Job:
    """`context` holds the fields of its Candidate that are known already, the digest among them."""
    return Job(
        evaluator_id=search.evaluator_id,
        search_id=search.pk,
        filename=search.plan.filename,
        files=files,
        is_remote=search.evaluator.is_remote,
        context=context,
    )


@planned
def _originals(run_id: int, digests: list[str]) -> QuerySet[Candidate]:
    same = Candidate.objects.filter(run=run_id, digest__in=digests, repeat_of=None)
    return same.only("digest", "number", "score", "error", "flag")


class Ledger:
    def __init__(self, run_id: int, lease: Lease) -> None:
        self._lease = lease
        self.run = Run.objects.get(pk=run_id)
        self._load()
        self.population = replay.rebuilt(self.run, self.strategy)
        self.purse = Purse(self.run, self.plan, lease)
        self._evaluation_time = timedelta()
        self._evaluated_seconds, self._opened = 0.0, time.monotonic()
        self._began = time.monotonic() - self.search.seconds_run
        self._clocked = self.seconds

    def _load(self) -> None:
        """All that steering may change."""
        self.search = Search.objects.select_related("evaluator").defer("evaluator__files").get(pk=self.run.pk)
        self.plan = self.search.plan
        self.strategy = strategy_of(self.plan)
        self.pending = {job.pk: job for job in self.search.jobs.defer("outcome").order_by("pk")}

    @property
    def is_seeded(self) -> bool:
        return self.run.candidate_count > 0

    @property
    def proposed(self) -> int:
        return self.run.candidate_count + len(self.pending) - self.plan.unbudgeted

    @property
    def budget(self) -> int:
        return (self.run.planned or 0) - self.plan.unbudgeted

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    @property
    def busy_slots(self) -> int:
        """How many of its evaluations have been running at once, on average."""
        return math.ceil(self._evaluated_seconds / (time.monotonic() - self._opened + 1e-9))

    @property
    def ending(self) -> Ending | None:
        """Why no more should be asked for."""
        if not self.is_seeded:
            return None
        if self.proposed >= self.budget:
            return Ending("", f"Completed {self.proposed:,} candidates.")
        return endings.reached(self.plan, self.run, self.seconds) or self.purse.exhausted

    def begin(self) -> None:
        with recording(self.run.pk) as recorder:
            self._enter(recorder)
            if self.run.state == RunState.RUNNING:
                recorder.set_state(RunState.RUNNING, "Carrying on after an interruption.")
            if self.run.state in ACTIVE and not (self.is_seeded or self.pending):
                seed = {"origin": SEED, "generation": 0}
                digest = self.strategy.digest
                self._submit(
                    [new_job(self.search, it, {**seed, "digest": digest(it)}) for it in self.plan.seeds]
                )
        jobs.wake_a_worker()

    def exchange(
        self, answers: Sequence[Answer], warnings: Sequence[str] = (), failed: Collection[Request] = ()
    ) -> bool:
        """Store new answers and take in finished evaluations. False if there was nothing to do."""
        outcomes = jobs.outcomes(self.pending) if self.pending else {}
        if not self.is_seeded and len(outcomes) < sum(not job.is_twin for job in self.pending.values()):
            outcomes = {}  # seeds are judged together
        resumed = self.is_seeded and self.run.state == RunState.QUEUED
        if not (answers or warnings or failed or outcomes or resumed):
            return False
        with recording(self.run.pk) as recorder:
            self._enter(recorder)
            for warning in warnings:
                recorder.log(warning, Level.WARNING)
            recorder.add_calls([proposal.call for _, proposal in answers if proposal.call])
            self._record(recorder, self._scored(recorder, outcomes))
            self._record(recorder, self._accept(answers))
            if self.is_seeded and self.run.state == RunState.QUEUED:
                recorder.set_state(RunState.RUNNING, f"Searching with {', '.join(self.plan.labels)}.")
            self.purse.settle(answers, failed)  # last, since the team's other searches wait for its row
        return True

    def refresh(self) -> None:
        """Notice what users have done to the run."""
        leases.check(self._lease)
        self._notice(current(self.run.pk))
        if self.seconds - self._clocked > CLOCK_SECONDS:
            self.clock()
        if self.pending and jobs.is_any_waiting(self.run.pk):
            jobs.wake_a_worker()

    def fail(self, failure: SkerryError) -> None:
        with recording(self.run.pk) as recorder:
            self._enter(recorder)
            if self.run.state in ACTIVE:
                recorder.fail(failure)

    def end(self) -> None:
        """A search that is over stays running while its winners are checked, so call this until it ends."""
        if reviewing.is_waiting(self.run.pk):
            return
        with recording(self.run.pk) as recorder:
            self._enter(recorder)
            if self.run.state not in ACTIVE or self.pending or not (ending := self.ending):
                return
            flagged = self.run.flagged_count
            is_settled = ending.state != RunState.COMPLETED or reviewing.conclude(recorder)
            if self.run.flagged_count != flagged:
                replay.forget_flagged(self.run, self.population)
            if is_settled and (ending := self.ending):  # a flag may have taken back the target score
                self.clock()
                endings.conclude(
                    recorder, ending, needs_a_valid_proposal=self.strategy.fails_without_a_valid_proposal
                )

    def clock(self) -> None:
        self._clocked = self.seconds
        bulk.update(Search, ["seconds_run"], [(self._clocked, self.run.pk)])

    def _enter(self, recorder: Recorder) -> None:
        leases.check(self._lease)
        self._notice(recorder.run)

    def _notice(self, run: Run) -> None:
        before, self.run = self.run, run
        if run.steered != before.steered:
            self._load()
            self.purse.refresh(self.plan)
        if run.flagged_count != before.flagged_count:
            replay.forget_flagged(run, self.population)

    def _accept(self, answers: Sequence[Answer]) -> list[NewCandidate]:
        """Queue each new program. Returns the answers that need no evaluation."""
        settled, fresh = [], []
        for answer in answers:
            context = lineage.of_answer(answer.request.choice, answer.proposal, self.population)
            try:
                files, digest = self._usable(answer)
                fresh.append(new_job(self.search, files, {**context, "digest": digest}))
            except (UnusableReplyError, InvalidArgumentError) as error:
                settled.append(NewCandidate(Candidate(**context, error=str(error)), {}))
        if not fresh:
            return settled
        digests = [job.context["digest"] for job in fresh]
        originals = {candidate.digest: candidate for candidate in _originals(self.run.pk, digests)}
        self._submit([job for job in fresh if job.context["digest"] not in originals])
        return settled + [
            lineage.repeat(job, originals[d]) for job in fresh if (d := job.context["digest"]) in originals
        ]

    def _usable(self, answer: Answer) -> tuple[Files, str]:
        if (files := answer.proposal.files) is None:
            raise UnusableReplyError(answer.proposal.problem)
        CANDIDATE_BYTES.check(max(len(text.encode()) for text in files.values()), "The reply")
        digest = self.strategy.digest(files)
        self.strategy.require_change(digest, answer.request.choice)
        return files, digest

    def _submit(self, new: list[Job]) -> None:
        under_way = {job.context["digest"] for job in self.pending.values()}
        for place, job in enumerate(new, len(self.pending)):
            job.due_at += place * self._evaluation_time
            job.is_twin = job.context["digest"] in under_way
            under_way.add(job.context["digest"])
        jobs.submit(new)
        self.pending |= {job.pk: job for job in new}

    def _scored(self, recorder: Recorder, outcomes: dict[int, dict[str, Any]]) -> list[NewCandidate]:
        outcomes = {pk: outcome for pk, outcome in outcomes.items() if pk in self.pending}
        if problem := self._obstacle(list(outcomes.values())):
            if not self.is_seeded:
                self.search.jobs.all().delete()
                self.pending = {}
            faulty = [pk for pk, outcome in outcomes.items() if "fault" in outcome]
            Job.objects.filter(pk__in=faulty).update(outcome=None)  # to be tried again on resuming
            if self.run.state in ACTIVE:
                recorder.fail(InvalidArgumentError(problem))
            return []
        scored: list[NewCandidate] = []
        taken = list(outcomes)
        for pk, outcome in outcomes.items():
            job = self.pending.pop(pk)
            evaluation = Evaluation(**{name: value for name, value in outcome.items() if name != "ran"})
            candidate = Candidate(
                **job.context,
                number=self.run.candidate_count + len(scored),
                score=evaluation.score if evaluation.valid else None,
                error=evaluation.error,
            )
            candidate.memo = (candidate.memo or {}) | self.strategy.memo(job.files, evaluation)
            scored.append(NewCandidate(candidate, job.files, [evaluation]))
            self._evaluated_seconds += evaluation.seconds or 0
            self._evaluation_time += (timedelta(seconds=evaluation.seconds or 0) - self._evaluation_time) / 2
            if not (self.is_seeded or evaluation.valid):
                recorder.log(f"The seed runs but is invalid: {evaluation.error}", Level.WARNING)
            twins = [
                it for it in self.pending.values() if it.is_twin and it.context["digest"] == candidate.digest
            ]
            scored += [lineage.repeat(self.pending.pop(twin.pk), candidate) for twin in twins]
            taken += [twin.pk for twin in twins]
        bulk.delete(Job, taken)
        return scored

    def _obstacle(self, outcomes: list[dict[str, Any]]) -> str | None:
        for outcome in outcomes:
            if "fault" in outcome:
                return str(outcome["fault"])
            if not (self.is_seeded or outcome["ran"]):
                printed = f"\nIt printed:\n{outcome['output'][-2000:]}" if outcome["output"] else ""
                return f"The seed cannot be evaluated, so no model was called. {outcome['error']}{printed}"
        return None

    def _record(self, recorder: Recorder, added: list[NewCandidate]) -> None:
        if added and self.run.flagged_count:
            lineage.inherit_bans(self.run, [new.candidate for new in added])
        recorder.add_candidates(added)
        for new in added:
            program = replay.tell(self.population, new.candidate)
            if new.evaluations:
                program.files, program.feedback = new.files, self.strategy.feedback(new.evaluations[0])
