"""Has a run's best repeated and its finalists held out, and flags what does not stand up.

Each step works out what is next from the stored evaluations, in a transaction that holds the run's row.
So a step may be taken twice, or by two workers, and one that is cut short leaves nothing half done.
"""

from collections import Counter
from collections.abc import Collection, Sequence
from datetime import timedelta

from django.db.models import F, Q, QuerySet
from django.db.models.functions import Coalesce

from fleet import jobs
from fleet.models import Evaluator, Job, Review, Search
from fleet.trust import selectors
from fleet.trust.evaluations import evaluation_from, fresh_job
from fleet.trust.verdicts import judge
from portal.celery import Queue, nudge
from runs.models import ACTIVE, ENDED, Flag, Level, Purpose, Run, RunState, Source
from runs.recorder import Recorder, recording

TASK = "trust.review"
MOST_CHANGES_NAMED = 5
GIVING_WAY = timedelta(seconds=10)  # to searches: a check starts a sandbox, which is fifty quick evaluations


def enrol(run: Run, evaluator: Evaluator) -> None:
    """A remote evaluation is paid for and cannot be watched, so none is made that the user did not order."""
    if not evaluator.is_remote:
        Review.objects.create(run=run)


def sweep() -> None:
    """Its pace is also what bounds the cost of a search that finds new bests many times a second."""
    in_order = Q(best_number=Coalesce("run__best_number", -1), state=F("run__state"))
    due = set(Review.objects.exclude(in_order).values_list("pk", flat=True))
    asked = Job.objects.filter(search=None, is_fresh=True, context__has_key="review")
    busy = set(asked.filter(outcome__isnull=True).values_list("context__review", flat=True))
    for run_id in due.union(asked.values_list("context__review", flat=True)) - busy:
        nudge(Queue.CONTROL, TASK, run_id)


def review(run_id: int) -> None:
    if is_waiting(run_id):
        return
    if not Review.objects.filter(pk=run_id).exists():
        _jobs(run_id).delete()  # the run is gone
        return
    with recording(run_id) as recorder:
        if Step(recorder, is_final=recorder.run.state in ENDED).take():
            _mark_in_order(recorder.run, recorder.run.state)


def conclude(recorder: Recorder) -> bool:
    """For a search that has nothing left to do. It may be completed once this returns True."""
    if Review.objects.filter(pk=recorder.run.pk).exists() and not Step(recorder, is_final=True).take():
        return False
    _mark_in_order(recorder.run, RunState.COMPLETED)
    return True


def _mark_in_order(run: Run, state: str) -> None:
    best = -1 if run.best_number is None else run.best_number
    Review.objects.filter(pk=run.pk).update(best_number=best, state=state)


def is_waiting(run_id: int) -> bool:
    return _jobs(run_id).filter(outcome__isnull=True).exists()


def _jobs(run_id: int) -> QuerySet[Job]:
    # They belong to no search, so that pausing or cancelling it does not stop them.
    return Job.objects.filter(search=None, is_fresh=True, context__review=run_id)


class Step:
    def __init__(self, recorder: Recorder, *, is_final: bool) -> None:
        self._recorder, self._run, self._is_final = recorder, recorder.run, is_final
        searches = Search.objects.select_related("evaluator").defer("evaluator__files")
        self._search = searches.get(pk=self._run.pk)

    def take(self) -> bool:
        """True if there is nothing more to do."""
        run, evaluator = self._run, self._search.evaluator
        if is_waiting(run.pk):
            return False
        flagged_before, finished = run.flagged_count, list(_jobs(run.pk).defer("files").order_by("pk"))
        if not self._store(finished):
            return True
        if not self._flag_tampering({number for job in finished for number in job.context["about"]}):
            return False
        while run.best_number is not None:
            field = selectors.field_of(run)
            is_overtaken = finished and not field.best.repeats and run.flagged_count == flagged_before
            if is_overtaken and run.state in ACTIVE and not self._is_final:
                return False  # the next sweep starts on the new best
            verdict = judge(field, most=evaluator.repeats, is_final=self._is_final)
            if verdict.repeat:
                return self._ask(verdict.repeat)
            if not verdict.objection:
                wants_holdout = self._is_final and evaluator.holdout
                return self._review_overtaken() and (self._hold_out() if wants_holdout else True)
            self._flag(field.best.number, Flag.UNREPEATED, verdict.objection)
        return True

    def _review_overtaken(self) -> bool:
        """They no longer lead, but the search builds on them. False while there are repeats to wait for."""
        wanted = Counter[int]()
        for field in selectors.overtaken(self._run):
            verdict = judge(field, most=self._search.evaluator.repeats, is_final=False)
            wanted |= Counter(verdict.repeat)  # two of them may share a control
            if verdict.objection:
                self._flag(field.best.number, Flag.UNREPEATED, verdict.objection)
        return self._ask(list(wanted.elements())) if wanted else True

    def _store(self, finished: Sequence[Job]) -> bool:
        """False if a worker could not evaluate. That is no candidate's fault, and keeps no run open."""
        faults = set()
        for job in finished:
            assert job.outcome
            if "fault" in job.outcome:
                faults.add(job.outcome["fault"])
                continue
            evaluation = evaluation_from(job.outcome, Purpose.HOLDOUT if job.is_holdout else Purpose.REPEAT)
            evaluation.candidate_id = job.context["candidate"]
            evaluation.save()
            if job.is_holdout and not evaluation.valid and job.context["about"] == [self._run.best_number]:
                self._recorder.log("The best is not valid under the hold-out evaluator.", Level.WARNING)
        Job.objects.filter(pk__in=[job.pk for job in finished]).delete()
        for fault in faults:
            self._recorder.log(f"The winners could not be evaluated again. {fault}", Level.WARNING)
        return not faults

    def _flag_tampering(self, numbers: Collection[int]) -> bool:
        """What also changes when the seed is evaluated is the task's own doing. False until that is known."""
        run = self._run
        rows = run.candidates.filter(number__in={*numbers, run.best_number or 0}, flag="").exclude(number=0)
        if not (suspects := [it for it in selectors.checked(rows) if it.changes]):
            return True
        [seed] = selectors.checked(run.candidates.filter(number=0))
        if not seed.evaluations:
            return self._ask([0], about=[it.candidate.number for it in suspects])
        for suspect in suspects:
            if changes := sorted(suspect.changes - seed.changes):
                more = " and more" if changes[MOST_CHANGES_NAMED:] else ""
                named = ", ".join(changes[:MOST_CHANGES_NAMED])
                self._flag(suspect.candidate.number, Flag.TAMPERED, f"It changed {named}{more}.")
        return True

    def _hold_out(self) -> bool:
        numbers = [it.candidate.number for it in selectors.finalists(self._run) if not it.holdout]
        return self._ask(numbers, is_holdout=True) if numbers else True

    def _ask(self, numbers: Sequence[int], *, is_holdout: bool = False, about: Sequence[int] = ()) -> bool:
        rows = Source.objects.filter(candidate__run=self._run, candidate__number__in=numbers)
        sources = {n: (pk, files) for n, pk, files in rows.values_list("candidate__number", "pk", "files")}
        checks = [
            fresh_job(
                self._search.evaluator_id,
                sources[number][1],
                self._search.plan.filename,
                is_holdout=is_holdout,
                then=(TASK, self._run.pk),
                review=self._run.pk,
                candidate=sources[number][0],
                about=[number, *about],
            )
            for number in numbers
        ]
        if not self._is_final:
            for check in checks:
                check.due_at += GIVING_WAY
        jobs.submit(checks)
        return False

    def _flag(self, number: int, flag: Flag, reason: str) -> None:
        candidate = self._run.candidates.get(number=number)
        checks = candidate.evaluations.filter(purpose__in=[Purpose.REPEAT, Purpose.HOLDOUT])
        checks.filter(pk__in=list(checks.values_list("pk", flat=True)[:1])).update(note=reason)
        self._recorder.flag([number], flag)
        level = Level.WARNING if flag == Flag.TAMPERED else Level.INFO  # noise brings many of the other kind
        self._recorder.log(f"Candidate {number} is set aside. {reason}", level)
