"""The end of a job that succeeded. Its database/ can be requested once, so the bytes are stored first."""

import hashlib
import tempfile
from contextlib import suppress

from django.core.files import File
from django.core.files.storage import default_storage
from pydantic import BaseModel, ValidationError

from fleet.ledger import SEED
from ideasearch.database.reader import FORMAT
from ideasearch.diary import Tally
from ideasearch.magnus import diagnosis
from ideasearch.magnus.diagnosis import Diagnosis
from ideasearch.magnus.following import read_log
from ideasearch.magnus.job_runner import FAILED
from ideasearch.magnus.station import NotFoundError, token_in
from ideasearch.magnus.steps import Step, forget_diary_score
from ideasearch.models import History, Stage, StationJob
from ideasearch.recipe import FILENAME
from portal import blobs
from portal.deleting import delete_stored
from portal.errors import BackendError, InvalidArgumentError, SkerryError
from runs.ingest.pipeline import read_archive_into
from runs.models import Candidate, Evaluation, Level, Purpose, RunState
from runs.recorder import NewCandidate, Recorder, add_artifact


class Verdict(BaseModel):
    success: bool
    best_score: float | None = None
    best_idea: str | None = None
    message: str = ""


def collect(step: Step) -> None:
    job = step.job
    loss = None if job.archive else _fetch(step)
    with suppress(SkerryError):  # the database/ is safe, and holds the diary too
        read_log(step, is_final=True)
    with step.saving() as recorder:
        forget_diary_score(recorder.run)
    loss = loss or _import(step)
    try:
        verdict = Verdict.model_validate_json(job.result)
    except ValidationError:
        verdict = None

    history = History.objects.filter(pk=job.pk).first()
    tally = Tally.model_validate(history.tally if history and history.tally["started"] else job.tally)
    rounds = diagnosis.of_rounds(tally, job.log_tail)
    if verdict and not verdict.success:
        failure: Diagnosis | None = diagnosis.of_failure(verdict.message, job.log_tail)
    elif loss and not job.result.strip():
        failure = diagnosis.of_empty_result(job.log_tail)
    else:
        failure = rounds if tally.mostly_failed else loss
    failure = failure or _barren(job, tally)
    found = failure or rounds
    details = found and step.with_evaluator_log(found)
    with step.saving(
        stage=Stage.DONE, trouble="", action="", tally=tally.model_dump(), diagnosis=details
    ) as recorder:
        _keep_best(recorder, verdict)
        if failure:
            recorder.fail(failure.as_error())
        else:
            recorder.set_state(RunState.COMPLETED, f"Completed, with {recorder.run.candidate_count:,} ideas.")
            if rounds:
                recorder.log(str(rounds), Level.WARNING)


def _barren(job: StationJob, tally: Tally) -> Diagnosis | None:
    """Where the diary tells of no failure, and yet no new idea has a real score."""
    new = Evaluation.objects.filter(candidate__run=job.pk, purpose=Purpose.SEARCH).exclude(
        candidate__origin=SEED
    )
    if not (last := new.order_by("pk").last()):
        return diagnosis.of_only_seeds(tally, job.log_tail)
    if not new.exclude(score=0, feedback__startswith=FAILED).exists():
        return diagnosis.of_only_zeros(last.feedback, job.log_tail)
    return None


def _fetch(step: Step) -> Diagnosis | None:
    try:
        token = token_in(step.job.action)
    except BackendError as error:
        return Diagnosis(cause=str(error), remedy="Check that the station has the published blueprint.")
    # Under a name that the next attempt knows, in case the database is away when it arrives.
    kept = f"downloads/{hashlib.sha256(f'{step.job.pk} {token}'.encode()).hexdigest()}"
    try:
        if not default_storage.exists(kept):
            _download(step, token, kept)
    except NotFoundError:
        return Diagnosis(
            cause="The search ended, but its database/ was already fetched, is over a day old, or was "
            "lost when the station restarted. Only the best idea is kept.",
            remedy="If someone ran the job's action, import their copy with `skerry ingest`.",
        )
    finally:
        if default_storage.exists(kept):
            with default_storage.open(kept) as file:
                step.job.archive, _ = blobs.put(file)
            StationJob.objects.filter(pk=step.job.pk).update(archive=step.job.archive)  # lease or none
            delete_stored(kept)
    return None if step.job.archive else Diagnosis(cause="The download was empty.", remedy="Launch again.")


def _download(step: Step, token: str, name: str) -> None:
    with tempfile.TemporaryFile() as spool:
        try:
            step.station.download(token, spool)
        finally:
            if spool.tell():  # even half of it is all there will ever be
                spool.seek(0)
                default_storage.save(name, File(spool))


def _import(step: Step) -> Diagnosis | None:
    try:
        with blobs.open_blob(step.job.archive) as archive:
            read_archive_into(step.job.pk, archive, format_name=FORMAT, lease=step.lease)
    except InvalidArgumentError as error:
        with blobs.open_blob(step.job.archive) as archive:
            add_artifact(step.job.pk, "database.tar.gz", archive)
        return Diagnosis(
            cause=f"The database/ could not be read. {error}",
            remedy="The download is kept as the run's file database.tar.gz.",
        )
    return None


def _keep_best(recorder: Recorder, verdict: Verdict | None) -> None:
    if verdict and verdict.best_idea is not None and not recorder.run.candidate_count:
        best = Candidate(score=verdict.best_score, origin="verdict")
        recorder.add_candidates([NewCandidate(best, {FILENAME: verdict.best_idea})])
