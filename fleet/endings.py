"""Why a search asks for no more, and what is said when it has ended."""

from dataclasses import dataclass

from fleet.plan import Plan
from portal.celery import Queue, nudge
from portal.errors import BackendError
from runs.alerts.models import Kind
from runs.alerts.raising import raise_alert
from runs.models import Level, Run, RunState
from runs.recorder import Recorder


@dataclass(frozen=True)
class Ending:
    status: str
    """The run's backend_status."""
    reason: str
    state: RunState = RunState.COMPLETED
    is_over_budget: bool = False


def reached(plan: Plan, run: Run, seconds: float) -> Ending | None:
    """The caps that need no account of calls in flight. fleet.money.purse has the others."""
    caps = plan.caps
    if caps.target_score is not None and run.best_score is not None and run.best_score >= caps.target_score:
        return Ending("target reached", f"The target score of {caps.target_score!r} is reached.")
    if caps.max_seconds and seconds >= caps.max_seconds:
        return Ending("time cap", f"The cap of {caps.max_seconds:,g} s is reached.", is_over_budget=True)
    since = max(run.best_number or 0, plan.patient_from, len(plan.seeds) - 1)
    if caps.patience and run.candidate_count - 1 - since >= caps.patience:
        return Ending("no progress", f"There was no new best in {caps.patience:,} candidates.")
    return None


def conclude(recorder: Recorder, ending: Ending, *, needs_a_valid_proposal: bool) -> None:
    nudge(Queue.CONTROL, "portal.sweep")  # so that what follows a run, such as a next round, need not wait
    run = recorder.run
    proposals = run.candidates.exclude(island=None).order_by("-number")
    problem, last = "", proposals.first()
    if last and ending.state == RunState.COMPLETED:
        if not (is_usable := proposals.exclude(digest="").exists()):
            problem = f"None of the model's replies was usable. The last: {last.error}"
        elif not proposals.filter(score__isnull=False).exists():
            problem = f"No proposal was valid. The last: {last.error}"
        if problem and (needs_a_valid_proposal or not is_usable) and not ending.status:
            recorder.fail(BackendError(problem))
            return
    recorder.set_state(ending.state, ending.reason, Level.WARNING if ending.is_over_budget else Level.INFO)
    run.backend_status = ending.status
    if ending.is_over_budget:
        raise_alert(Kind.BUDGET, run, ending.reason, once=run.revision)
    count, new = proposals.count(), proposals.filter(repeat_of=None).exclude(digest="").count()
    if problem:
        recorder.log(problem, Level.WARNING)
    elif new < count / 10:
        recorder.log(
            f"Only {new:,} of {count:,} proposals were new: the rest were repeats or unusable.", Level.WARNING
        )
