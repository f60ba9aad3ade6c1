"""Launching exactly one job. The station has no idempotency key, so each launch carries a marker."""

import hashlib
import itertools
import uuid
from datetime import timedelta

from django.utils import timezone

from ideasearch.magnus import blueprints
from ideasearch.magnus.station import TOKEN, RefusedError, UnreachedError
from ideasearch.magnus.steps import Step
from ideasearch.models import Stage, StationJob
from portal.errors import AuthError, BackendError, NetworkError, SkerryError
from runs.models import RunState

MISSES_BEFORE_RETRY = 3
BETWEEN_LISTINGS = timedelta(seconds=30)
MOST_ATTEMPTS = 3


def launch(step: Step) -> None:
    job = step.job
    if job.marker:
        if found := _find(step):
            return _follow(step, found, "Found job {} again after a lost reply.")
        if job.misses + 1 < MISSES_BEFORE_RETRY:
            return step.save(misses=job.misses + 1, due_at=timezone.now() + BETWEEN_LISTINGS)
    if job.kill_wanted:
        with step.saving(stage=Stage.DONE) as recorder:
            return recorder.set_state(RunState.CANCELLED, "Cancelled before the station had a job.")
    if job.attempts >= MOST_ATTEMPTS:
        return step.fail(BackendError(f"{job.attempts} launches left no job on the station. {job.trouble}"))
    try:
        _send(step)
    except NetworkError:
        raise
    except SkerryError as error:
        step.fail(error)


def _send(step: Step) -> None:
    job, station, recipe = step.job, step.station, step.job.run.text_search.recipe
    schema = blueprints.search_schema(station)
    parameters = blueprints.parameters(recipe, schema)
    newest = next(station.jobs(), None)
    parameters["api_keys"] = station.upload_once("api_keys.json", blueprints.keys_file(recipe))
    if "output" in schema:
        marker = parameters["output"] = job.marker or f"skerry-{uuid.uuid4().hex}"
    else:
        marker = _digest(parameters["api_keys"])
    if StationJob.objects.filter(pk=job.pk, kill_wanted=True).exists():
        return
    listed_until = job.listed_until if job.marker else newest.created_at if newest else ""
    before = {"marker": job.marker, "attempts": job.attempts}
    step.save(marker=marker, listed_until=listed_until, attempts=job.attempts + 1, misses=0)
    try:
        job_id = station.launch(blueprints.SEARCH, parameters)
    except (UnreachedError, RefusedError, AuthError):
        step.save(**before)
        raise
    _follow(step, job_id, "Launched as job {}.")


def _find(step: Step) -> str | None:
    job, station = step.job, step.station
    listed = station.jobs(blueprints.TASK_NAME)
    for other in itertools.takewhile(lambda other: other.created_at >= job.listed_until, listed):
        # The search also matches the demo evaluator, which has a job for each candidate.
        if other.task_name == blueprints.TASK_NAME and carries(
            station.job(other.id).entry_command, job.marker
        ):
            return other.id
    return None


def carries(command: str | None, marker: str) -> bool:
    return marker in (command or "") or any(
        _digest(found[0]) == marker for found in TOKEN.finditer(command or "")
    )


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()


def _follow(step: Step, job_id: str, message: str) -> None:
    with step.saving(job_id=job_id, stage=Stage.FOLLOW, trouble="", due_at=timezone.now()) as recorder:
        recorder.log(message.format(job_id))
