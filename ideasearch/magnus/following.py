"""One look at a job: its status, and what its log has gained."""

import itertools

from django.utils import timezone

from ideasearch.diary import Tally
from ideasearch.magnus import blueprints, diagnosis, logs
from ideasearch.magnus.station import FINAL, Job, NotFoundError
from ideasearch.magnus.steps import Step
from ideasearch.models import Stage
from portal.errors import BackendError
from runs.models import Level, RunState

KEPT_LOG = 60_000
WAITING = frozenset({"Preparing", "Pending"})
SUSPECTS = 1000


def follow(step: Step) -> None:
    job = step.job
    try:
        remote = step.station.kill(job.job_id) if job.kill_wanted else step.station.job(job.job_id)
    except NotFoundError:
        return step.fail(BackendError(f"The station no longer knows job {job.job_id}."))
    # A job that was terminated after it succeeded still has its action.
    if remote.status == "Success" or (remote.status == "Terminated" and remote.action):
        result, action = step.redact(remote.result or ""), remote.action or ""
        with step.saving(
            stage=Stage.COLLECT, result=result, action=action, due_at=timezone.now()
        ) as recorder:
            recorder.run.backend_status = remote.status
        return None
    if remote.status not in WAITING:
        read_log(step, is_final=remote.status in FINAL)
    return _end(step, remote) if remote.status in FINAL else _go_on(step, remote)


def read_log(step: Step, *, is_final: bool) -> None:
    job = step.job
    for lines, offset in logs.new_lines(step.station, job.job_id, job.log_offset, is_final=is_final):
        text, before = step.redact(lines), Tally.model_validate(job.tally)
        tally = before.model_copy()
        tally.read(text)
        tail, now = (job.log_tail + text)[-KEPT_LOG:], timezone.now()
        with step.saving(
            log_offset=offset, log_tail=tail, tally=tally.model_dump(), progress_at=now
        ) as recorder:
            if not recorder.run.candidate_count:
                recorder.run.best_score = tally.best
            if (tally.cycles, tally.best) != (before.cycles, before.best):
                recorder.log(
                    f"Cycle {tally.cycles}: {tally.finished:,} interactions done, best score {tally.best}."
                )
            if not (before.failed or is_final) and (first := diagnosis.of_rounds(tally, tail)):
                recorder.log(str(first), Level.WARNING)


def _go_on(step: Step, remote: Job) -> None:
    job, now, hung = step.job, timezone.now(), None
    is_running = remote.status == "Running"
    began = job.running_at or (now if is_running else None)
    last = job.progress_at if is_running and job.progress_at else now  # a pre-empted job is not hung
    if began and is_running:
        hung = diagnosis.of_silence(
            Tally.model_validate(job.tally), job.log_tail, began=began, last=last, now=now
        )
    is_news = hung and not job.diagnosis
    if hung and is_news:
        hung.evaluator_job = _oldest_unfinished(step, since=remote.created_at)
    found = step.with_evaluator_log(hung) if hung and is_news else job.diagnosis if hung else None
    changes = {"running_at": began, "progress_at": last, "diagnosis": found, "trouble": ""}
    with step.saving(**changes, due_at=step.next_look()) as recorder:
        run = recorder.run
        if run.backend_status != remote.status:
            run.backend_status = remote.status
            state = RunState.QUEUED if remote.status in WAITING else RunState.RUNNING
            recorder.set_state(state, f"The station reports {remote.status}.")
        if is_news:
            recorder.log(str(hung), Level.WARNING)


def _oldest_unfinished(step: Step, *, since: str) -> str:
    """Nothing links an evaluator job to its search, so this is the likeliest one."""
    listed = itertools.islice(step.station.jobs(), SUSPECTS)
    later = itertools.takewhile(lambda other: other.created_at > since, listed)
    ids = [
        other.id for other in later if other.status not in FINAL and other.task_name != blueprints.TASK_NAME
    ]
    return ids[-1] if ids else ""


def _end(step: Step, remote: Job) -> None:
    if remote.status == "Terminated":
        with step.saving(stage=Stage.DONE, diagnosis=None) as recorder:
            recorder.run.backend_status = remote.status
            recorder.set_state(RunState.CANCELLED, "The job was terminated, so it delivers no database/.")
        return
    found = diagnosis.of_failure(step.redact(remote.result or ""), step.job.log_tail)
    with step.saving(stage=Stage.DONE, diagnosis=step.with_evaluator_log(found)) as recorder:
        recorder.run.backend_status = remote.status
        recorder.fail(found.as_error())
