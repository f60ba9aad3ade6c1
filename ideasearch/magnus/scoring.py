"""A blueprint as the evaluator of a search on the fleet: each of its jobs becomes a job on the station."""

import json
from dataclasses import replace
from typing import Any

from django.db import transaction
from django.utils import timezone

from fleet.models import Job
from fleet.sandbox.outcome import Outcome, judge
from ideasearch.keys import without_keys
from ideasearch.magnus.blueprints import TEXT_BYTES, check_evaluator
from ideasearch.magnus.station import FINAL, NotFoundError, RefusedError, Station, UnreachedError
from ideasearch.magnus.steps import EVALUATOR_LOG_LENGTH
from ideasearch.models import BlueprintEvaluator, EvaluatorJob
from portal import leases
from portal.celery import Queue, nudge
from portal.errors import AuthError, NetworkError, SkerryError
from portal.models import Lease
from runs.models import ACTIVE, Level
from runs.recorder import recording


def sweep() -> None:
    waiting = Job.objects.filter(is_remote=True, outcome__isnull=True, search__run__state__in=ACTIVE)
    wanted = {
        *waiting.values_list("evaluator", flat=True),
        *EvaluatorJob.objects.values_list("evaluator", flat=True),
    }
    for evaluator_id in wanted:
        nudge(Queue.CONTROL, "ideasearch.score", evaluator_id)


def score(evaluator_id: int) -> None:
    evaluator = (
        BlueprintEvaluator.objects.select_related("connection", "evaluator").filter(pk=evaluator_id).first()
    )
    with leases.hold(f"blueprint:{evaluator_id}") as lease:
        if not (lease and evaluator):
            return
        waiting = Job.objects.filter(evaluator=evaluator_id, outcome__isnull=True, is_twin=False)
        try:
            station = Station.of(evaluator.connection)
            for launched in evaluator.launched.all():
                if outcome := _look(
                    station, launched, is_wanted=Job.objects.filter(pk=launched.job_id).exists()
                ):
                    _settle(lease, launched.job_id, vars(outcome))
            unsent = waiting.filter(search__run__state__in=ACTIVE).exclude(
                pk__in=evaluator.launched.values("job")
            )
            if unsent.exists():  # a launch that meets an outage costs its idea, so see that there is none
                check_evaluator(station, evaluator.blueprint_id)
            for job in unsent.order_by("pk"):
                _launch(station, lease, evaluator, job)
        except NetworkError as error:
            _warn_once(evaluator, f"Trying again: {error}")
        except SkerryError as error:
            # This fails the run. Jobs that are still wanted stay on the station, for when it is resumed.
            waiting.update(outcome={"fault": str(error)})
            evaluator.launched.exclude(job__in=Job.objects.filter(evaluator=evaluator_id)).delete()


def _launch(station: Station, lease: Lease, evaluator: BlueprintEvaluator, job: Job) -> None:
    idea = job.files[job.filename]
    if len(idea.encode()) > TEXT_BYTES:
        too_long = Outcome(error=f"The idea is longer than the {TEXT_BYTES:,} bytes that Magnus carries.")
        return _settle(lease, job.pk, vars(too_long))
    with transaction.atomic():
        leases.check(lease)
        launched = evaluator.launched.create(job=job)
    try:
        launched.station_job_id = station.launch(evaluator.blueprint_id, {"idea": idea})
    except (UnreachedError, NotFoundError, AuthError):
        launched.delete()
        raise
    except RefusedError as error:  # as when the blueprint's code raises on this idea, which it would again
        return _settle(lease, job.pk, vars(Outcome(error=f"The blueprint refused the idea. {error}")))
    return launched.save()


def _look(station: Station, launched: EvaluatorJob, *, is_wanted: bool) -> Outcome | None:
    job_id, now = launched.station_job_id, timezone.now()
    if not job_id:
        return Outcome(error="The station's reply to the launch was lost, and a job is never launched twice.")
    limit = launched.evaluator.evaluator.limits["seconds"]
    seconds = (now - (launched.running_at or now)).total_seconds()
    try:
        remote = station.job(job_id) if is_wanted and seconds <= limit else station.kill(job_id)
    except NotFoundError:
        return Outcome(error=f"The station no longer knows the evaluator job {job_id}.")
    if remote.status not in FINAL:
        if remote.status == "Running" and not launched.running_at:  # time in the station's queue is free
            EvaluatorJob.objects.filter(pk=launched.pk).update(running_at=now)
        return None
    if remote.status == "Success":
        outcome = _verdict(station, remote.result)
    elif remote.status == "Terminated" and seconds > limit:
        outcome = Outcome(error=f"The evaluation took longer than its limit of {limit:g} s.")
    else:
        outcome = Outcome(error=f"The evaluator ended as {remote.status}.")
    if not outcome.ran:
        log = without_keys(station.redact(station.log(job_id).logs))[-EVALUATOR_LOG_LENGTH:]
        outcome = replace(outcome, error=f"{outcome.error} (Evaluator job {job_id}.)", output=log)
    return replace(outcome, seconds=seconds)


def _verdict(station: Station, result: str | None) -> Outcome:
    if not (result or "").strip():
        return Outcome(error="The result is empty, as that of an old image is. Run `magnus image refresh`.")
    try:
        reply = json.dumps([True, json.loads(result or "")])
    except (ValueError, RecursionError):
        return Outcome(error=f"The result is not JSON: {station.redact(result or '')!r:.200}.")
    return judge(reply, takes_text=True, clean=station.redact)


@transaction.atomic
def _settle(lease: Lease, job_id: int, outcome: dict[str, Any]) -> None:
    leases.check(lease)
    Job.objects.filter(pk=job_id).update(outcome=outcome)
    EvaluatorJob.objects.filter(job=job_id).delete()


def _warn_once(evaluator: BlueprintEvaluator, message: str) -> None:
    for run_id in evaluator.evaluator.searches.values_list("pk", flat=True):
        with recording(run_id) as recorder:
            if message not in recorder.run.events.order_by("-pk").values_list("message", flat=True)[:1]:
                recorder.log(message, Level.WARNING)
