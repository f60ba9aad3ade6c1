"""Magnus as a backend. Each job's row says what is due next; a sweep hands that to a worker."""

import logging
from typing import Any

from django.db import Error as DatabaseError
from django.db import IntegrityError, transaction
from django.db.models import Q, QuerySet
from django.utils import timezone

from ideasearch.diary import Tally
from ideasearch.magnus import blueprints, collecting, following, launching
from ideasearch.magnus.diagnosis import Diagnosis
from ideasearch.magnus.station import Job, Station
from ideasearch.magnus.steps import Step
from ideasearch.models import Stage, StationJob
from ideasearch.recipe import Recipe
from portal import leases
from portal.celery import Queue, nudge
from portal.errors import BackendError, InvalidArgumentError, NetworkError, SkerryError
from portal.models import Connection, Team, User
from portal.prepared import has_row
from runs.models import ACTIVE, Level, Run, RunState
from runs.recorder import Recorder
from runs.registries import Action, Backend, Fact, Gauge
from runs.services import create_run

logger = logging.getLogger(__name__)

BACKEND = "magnus"
STEPS = {Stage.LAUNCH: launching.launch, Stage.FOLLOW: following.follow, Stage.COLLECT: collecting.collect}


def start(*, actor: User, team: Team, name: str, recipe: Recipe) -> Run:
    blueprints.keys_file(recipe)  # fails here, and not in a worker, if a connection has gone
    connection = Connection.objects.filter(pk=recipe.station or 0).first()
    run = create_run(actor=actor, team=team, name=name, backend=BACKEND, planned=recipe.evaluations)
    _wake(StationJob.objects.create(run=run, connection=connection, address=Station.of(connection).address))
    return run


@transaction.atomic
def adopt(*, actor: User, team: Team, name: str, connection: Connection, remote: Job) -> Run:
    if remote.task_name != blueprints.TASK_NAME:
        raise InvalidArgumentError(f"Job {remote.id} is not a search: it is named {remote.task_name!r}.")
    there = StationJob.objects.filter(address=connection.address)
    taken = InvalidArgumentError(f"A run already follows job {remote.id}.")
    markers = there.filter(stage=Stage.LAUNCH).exclude(marker="").values_list("marker", flat=True)
    if any(launching.carries(remote.entry_command, marker) for marker in markers):
        raise taken
    lost = there.filter(run__team=team, connection=None, stage=Stage.DONE, archive="")
    lost.filter(job_id=remote.id).update(job_id="")
    name = name or f"Job {remote.id}"
    run = create_run(actor=actor, team=team, name=name, backend=BACKEND, planned=None, adopted=True)
    try:
        _wake(
            there.create(
                run=run,
                connection=connection,
                address=connection.address,
                job_id=remote.id,
                stage=Stage.FOLLOW,
            )
        )
    except IntegrityError:
        raise taken from None
    return run


def sweep() -> None:
    busy = leases.held_names("magnus:")
    for job in _due().only("stage"):
        if _lease_name(job.pk) not in busy:
            _wake(job)


def advance(run_id: int, *, downloading: bool) -> None:
    """Take the step that is due, if it is one for this queue."""
    with leases.hold(_lease_name(run_id)) as lease:
        job = _due().select_related("run", "connection").filter(pk=run_id).first()
        if not (lease and job) or downloading != (job.stage == Stage.COLLECT):
            return
        step, stage = Step(job, lease), Stage(job.stage)
        try:
            STEPS[stage](step)
        except SkerryError as error:
            _postpone(step, error)
        except (DatabaseError, leases.LeaseLostError):
            raise
        except Exception as error:
            logger.exception("Run %s met an unexpected error", run_id)
            _postpone(
                step, BackendError(f"Skerry met an unexpected {type(error).__name__}. See the worker's log.")
            )
    if job.stage not in (stage, Stage.DONE):
        _wake(job)


def _postpone(step: Step, error: SkerryError) -> None:
    """The job goes on without us, so keep trying: a token can be mended, and a station comes back."""
    job, is_new = step.job, step.job.trouble != str(error)
    if job.connection is None:
        step.fail(InvalidArgumentError(f"{error} Job {job.job_id} can be adopted through another."))
    elif job.kill_wanted and job.stage != Stage.COLLECT and not isinstance(error, NetworkError):
        with step.saving(stage=Stage.DONE) as recorder:
            message = f"Given up, but the job may still be running on the station. {error}"
            recorder.set_state(RunState.CANCELLED, message, Level.WARNING)
    else:
        due_at = step.next_look(soon=job.stage != Stage.FOLLOW)
        with step.saving(trouble=str(error), due_at=due_at) as recorder:
            if is_new:
                recorder.log(f"Trying again: {error}", Level.WARNING)


def _due() -> QuerySet[StationJob]:
    to_kill = Q(kill_wanted=True, stage=Stage.FOLLOW, trouble="")
    return StationJob.objects.exclude(stage=Stage.DONE).filter(Q(due_at__lte=timezone.now()) | to_kill)


def _lease_name(run_id: int) -> str:
    return f"magnus:{run_id}"


def _wake(job: StationJob) -> None:
    if job.stage == Stage.COLLECT:
        nudge(Queue.INGEST, "ideasearch.collect", job.pk)
    else:
        nudge(Queue.CONTROL, "ideasearch.advance", job.pk)


def _cancel(recorder: Recorder, actor: User, values: dict[str, Any]) -> None:
    StationJob.objects.filter(pk=recorder.run.pk).update(kill_wanted=True, trouble="")
    recorder.log(f"{actor} asked to terminate the job.")
    _wake(recorder.run.station_job)


def _notices(run: Run) -> list[str]:
    job = StationJob.objects.defer("log_tail").get(pk=run.pk)
    notices = [str(Diagnosis.model_validate(job.diagnosis))] if job.diagnosis and not run.error else []
    if job.stage != Stage.DONE:
        notices += [f"Trying again: {job.trouble}"] * bool(job.trouble)
        notices += ["The job is being terminated."] * job.kill_wanted
    return notices


def describe(run: Run) -> list[Fact]:
    if not has_row(StationJob, run=run.pk):
        return []
    job = StationJob.objects.defer("log_tail").get(pk=run.pk)
    facts = [Fact("Station", job.address), Fact("Job", job.job_id or "not launched yet")]
    return [*facts, Fact("Progress", progress)] if (progress := _progress(run)) else facts


def _tally(run: Run) -> Tally:
    return Tally.model_validate(StationJob.objects.values_list("tally", flat=True).get(pk=run.pk))


def _progress(run: Run) -> str:
    """A job's ideas arrive only at its end, so until then the count of candidates says nothing."""
    tally = _tally(run)
    done = f"Cycle {tally.cycles}: {tally.finished:,} interactions done, {tally.failed:,} failed"
    return done if tally.cycles else ""


KILL_QUESTION = "A terminated job delivers no database/, so its ideas are lost. Terminate it?"
MAGNUS = Backend(
    "Magnus",
    {"cancel": Action("Cancel", ACTIVE, _cancel, question=KILL_QUESTION)},
    notices=_notices,
    gauge=lambda run: Gauge(_tally(run).finished / run.planned if run.planned else None),
    headline=lambda run: _progress(run) if run.state in ACTIVE else "",
)
