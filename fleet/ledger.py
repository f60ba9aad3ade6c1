"""A search's dealings with the database.

A reply becomes a Job the moment it arrives, and a Candidate once it is scored. Candidates are only ever
added, so the population is never stored: a restart rebuilds it from them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from fleet import jobs
from fleet.engine.ideas import IdeaPopulation
from fleet.engine.population import Choice, Population, Program
from fleet.models import Job, Search
from fleet.providers.base import Proposal
from fleet.strategies import strategy_of
from portal import leases
from portal.errors import BackendError, InvalidArgumentError, SkerryError
from portal.limits import CANDIDATE_BYTES
from portal.models import Lease
from runs.models import ACTIVE, Candidate, Evaluation, Level, Run, RunState
from runs.recorder import NewCandidate, Recorder, digest_of, recording

SEED = "seed"
MOST_PARAMETERS = 900  # in one query


@dataclass(frozen=True)
class Answer:
    choice: Choice
    proposal: Proposal


class Ledger:
    def __init__(self, run_id: int, lease: Lease) -> None:
        self._lease = lease
        self.search = (
            Search.objects.select_related("run", "evaluator").defer("evaluator__files").get(pk=run_id)
        )
        self.plan = self.search.plan
        self._strategy = strategy_of(self.plan)
        self.run = self.search.run
        self.population = self._rebuild_population()
        self._evaluation_time = timedelta()
        self.pending = {job.pk: job for job in self.search.jobs.defer("outcome").order_by("pk")}

    @property
    def is_seeded(self) -> bool:
        return self.run.candidate_count > 0

    @property
    def proposed(self) -> int:
        return self.run.candidate_count + len(self.pending) - len(self.plan.seeds)

    @property
    def budget(self) -> int:
        return (self.run.planned or 0) - len(self.plan.seeds)

    def begin(self) -> None:
        with recording(self.run.pk) as recorder:
            self._enter(recorder)
            if self.run.state == RunState.RUNNING:
                recorder.set_state(RunState.RUNNING, "Carrying on after an interruption.")
            if self.run.state in ACTIVE and not (self.is_seeded or self.pending):
                self._submit([self._job(text, {"origin": SEED, "generation": 0}) for text in self.plan.seeds])
        jobs.wake_a_worker()

    def exchange(self, answers: Sequence[Answer], warnings: Sequence[str]) -> bool:
        """Store new answers and take in finished evaluations. False if there was nothing to do."""
        outcomes = jobs.outcomes(self.pending) if self.pending else {}
        if not self.is_seeded and len(outcomes) < len(self.pending):
            outcomes = {}  # seeds are judged together
        resumed = self.is_seeded and self.run.state == RunState.QUEUED
        if not (answers or warnings or outcomes or resumed):
            return False
        with recording(self.run.pk) as recorder:
            self._enter(recorder)
            for warning in warnings:
                recorder.log(warning, Level.WARNING)
            recorder.add_calls([answer.proposal.call for answer in answers if answer.proposal.call])
            self._record(recorder, self._scored(recorder, outcomes))
            self._record(recorder, self._accept(answers))
            if self.is_seeded and self.run.state == RunState.QUEUED:
                recorder.set_state(RunState.RUNNING, f"Searching with {', '.join(self.plan.labels)}.")
        return True

    def refresh(self) -> None:
        """Notice what users have done to the run."""
        leases.check(self._lease)
        self.run = Run.objects.get(pk=self.run.pk)
        if self.pending and jobs.waiting().filter(search=self.search).exists():
            jobs.wake_a_worker()

    def fail(self, failure: SkerryError) -> None:
        with recording(self.run.pk) as recorder:
            self._enter(recorder)
            if self.run.state in ACTIVE:
                recorder.fail(failure)

    def end(self) -> None:
        with recording(self.run.pk) as recorder:
            self._enter(recorder)
            if self.run.state in ACTIVE and self.proposed >= self.budget and not self.pending:
                self._complete(recorder)

    def _complete(self, recorder: Recorder) -> None:
        proposals = self.run.candidates.filter(number__gte=len(self.plan.seeds)).order_by("-number")
        problem = ""
        if not (is_usable := proposals.exclude(digest="").exists()):
            problem = f"None of the model's replies was usable. The last: {proposals[0].error}"
        elif not proposals.filter(score__isnull=False).exists():
            problem = f"No proposal was valid. The last: {proposals[0].error}"
        if problem and (self._strategy.fails_without_a_valid_proposal or not is_usable):
            recorder.fail(BackendError(problem))
            return
        recorder.set_state(RunState.COMPLETED, f"Completed {self.budget:,} candidates.")
        if problem:
            recorder.log(problem, Level.WARNING)
        elif (new := proposals.filter(repeat_of=None).exclude(digest="").count()) < self.budget / 10:
            wasted = f"Only {new:,} of {self.budget:,} proposals were new: the rest were repeats or unusable."
            recorder.log(wasted, Level.WARNING)

    def _enter(self, recorder: Recorder) -> None:
        leases.check(self._lease)
        self.run = recorder.run

    def _accept(self, answers: Sequence[Answer]) -> list[NewCandidate]:
        """Queue each new text. Returns the answers that need no evaluation."""
        settled, fresh = [], []
        for answer in answers:
            context = self._lineage(answer)
            try:
                fresh.append(self._job(_usable_text(answer.proposal), context))
            except InvalidArgumentError as error:
                settled.append(NewCandidate(Candidate(**context, error=str(error)), {}))
        if not fresh:
            return settled
        digests = [job.context["digest"] for job in fresh]
        seen = self.run.candidates.filter(digest__in=digests, repeat_of=None).only(
            "run", "digest", "number", "score", "error"
        )
        originals = {candidate.digest: candidate for candidate in seen}
        self._submit([job for job in fresh if job.context["digest"] not in originals])
        return settled + [
            _repeat(job, originals[d]) for job in fresh if (d := job.context["digest"]) in originals
        ]

    def _job(self, text: str, context: dict[str, Any]) -> Job:
        files = {self.plan.filename: text}
        return Job(
            evaluator_id=self.search.evaluator_id,
            search_id=self.search.pk,
            filename=self.plan.filename,
            files=files,
            is_remote=self.search.evaluator.is_remote,
            context={**context, "digest": digest_of(files)},
        )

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
            scored.append(NewCandidate(candidate, job.files, [evaluation]))
            self._evaluation_time += (timedelta(seconds=evaluation.seconds or 0) - self._evaluation_time) / 2
            if not (self.is_seeded or evaluation.valid):
                recorder.log(f"The seed runs but is invalid: {evaluation.error}", Level.WARNING)
            twins = [twin for twin in self.pending.values() if twin.context["digest"] == candidate.digest]
            scored += [_repeat(self.pending.pop(twin.pk), candidate) for twin in twins]
            taken += [twin.pk for twin in twins]
        if taken:
            Job.objects.filter(pk__in=taken).delete()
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
        recorder.add_candidates(added)
        for new in added:
            candidate = new.candidate
            program = Program(
                candidate.number, candidate.score, candidate.generation or 0, feedback=candidate.error
            )
            if new.evaluations and (candidate.valid or candidate.island is None):
                self._describe(program, new.files, new.evaluations[0])
            _tell(self.population, program, candidate.island, candidate.repeat_of, candidate.origin)

    def _describe(self, program: Program, files: Any, evaluation: Evaluation) -> None:
        program.text = files[self.plan.filename]
        program.feedback = self._strategy.feedback(evaluation)

    def _rebuild_population(self) -> Population | IdeaPopulation:
        population = self._strategy.population()
        for _ in replay(self.run, population):
            pass
        survivors = population.programs()
        numbers = list(survivors)
        evaluations = Evaluation.objects.filter(candidate__run=self.run, purpose="search")
        for start in range(0, len(numbers), MOST_PARAMETERS):
            some = evaluations.filter(candidate__number__in=numbers[start : start + MOST_PARAMETERS])
            for evaluation in some.select_related("candidate__source").defer("output"):
                candidate = evaluation.candidate
                self._describe(survivors[candidate.number], candidate.source.files, evaluation)
        return population

    def _lineage(self, answer: Answer) -> dict[str, Any]:
        """The Candidate fields that are known before its evaluation."""
        choice, call = answer.choice, answer.proposal.call
        parents = [choice.parent, *(choice.examples if call else ())]
        return {
            "origin": choice.model or self.plan.models[0].label,
            "island": choice.island,
            "generation": self.population.generation_after(parents),
            "parents": [program.number for program in parents],
            "call_id": call[0].pk if call else None,
        }


def replay(run: Run, population: Population | IdeaPopulation) -> Iterator[int]:
    """Tell a new population the run's results again, without their texts. Yields each number once told."""
    fields = ("number", "score", "generation", "error", "island", "repeat_of", "origin")
    rows = run.candidates.order_by("number").values_list(*fields)
    for number, score, generation, error, island, repeat_of, origin in rows.iterator():
        _tell(population, Program(number, score, generation or 0, feedback=error), island, repeat_of, origin)
        yield number


def _tell(
    population: Population | IdeaPopulation,
    program: Program,
    island: int | None,
    repeat_of: int | None,
    origin: str,
) -> None:
    if island is None:
        population.seed(program)
    else:
        population.tell(island, program, repeat_of=repeat_of, model=origin)


def _usable_text(proposal: Proposal) -> str:
    if proposal.text is None:
        raise InvalidArgumentError(proposal.problem)
    CANDIDATE_BYTES.check(len(proposal.text.encode()), "The reply")
    return proposal.text


def _repeat(job: Job, original: Candidate) -> NewCandidate:
    return NewCandidate(
        Candidate(**job.context, score=original.score, error=original.error, repeat_of=original.number),
        job.files,
    )
