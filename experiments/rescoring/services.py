from collections.abc import Mapping
from datetime import timedelta

from django.db.models import QuerySet

from experiments.models import Experiment
from experiments.rescoring.forms import USUAL_TOP
from experiments.rescoring.models import Rescore, Rescoring
from fleet import jobs
from fleet.models import Job
from fleet.trust.evaluations import evaluation_from, fresh_job
from portal.celery import Queue, nudge
from portal.errors import InvalidArgumentError
from portal.models import Role, User
from portal.services.access import audit, require_role
from portal.text import shorten
from runs.models import Purpose, Run
from runs.recorder import ERROR_SUMMARY, recording
from runs.selectors import leaderboard

TASK = "rescoring.collect"
PACE = timedelta(seconds=1)  # between the jobs' turns, so that searches are served in between


def rescore(
    *, actor: User, run: Run, experiment: str, version: int | None, top: int | None, holdout: bool
) -> Rescoring:
    """Ask the workers to score the run's best, and the experiment's seed to compare them with."""
    require_role(actor, run.team, Role.MEMBER)
    chosen = _find_experiment(run, experiment).version(version)
    chosen.require_evaluator()
    if holdout and not chosen.evaluator.holdout:
        raise InvalidArgumentError(f"{chosen} has no hold-out evaluator. Name one as skerry.holdout.")
    best = list(leaderboard(run).select_related("source")[: top or USUAL_TOP])
    if not best:
        raise InvalidArgumentError(f"Run {run.pk} has no valid candidate to re-score.")
    entry = chosen.config.initial_program
    with recording(run.pk) as recorder:
        rescoring = run.rescorings.create(version=chosen, is_holdout=holdout, created_by=actor)
        wanted = [_job(rescoring.rows.create(rank=0), chosen.seed, entry, None)]
        for rank, candidate in enumerate(best, 1):
            row = Rescore(
                rescoring=rescoring, rank=rank, number=candidate.number, original_score=candidate.score
            )
            try:
                files = chosen.as_program(candidate.source.files)
            except InvalidArgumentError as error:
                row.error, row.is_done = str(error), True
                row.save()
            else:
                row.save()
                wanted.append(_job(row, files, entry, candidate.pk))
        jobs.submit(wanted)
        recorder.log(f"{actor} asked to re-score the top {len(best)}. Evaluator: {rescoring}.")
        audit(actor, "run.rescore", f"run {run.pk} ({run.name})", team=run.team, detail=str(rescoring))
    return rescoring


def _find_experiment(run: Run, name: str) -> Experiment:
    """Only the run's own team's, so that no team's programs meet another's data."""
    experiments = run.team.experiments
    found = experiments.filter(name=name).first()
    if not found and name.isascii() and name.isdigit():
        found = experiments.filter(pk=int(name)).first()
    if not found:
        names = ", ".join(experiments.values_list("name", flat=True)[:20]) or "none yet"
        raise InvalidArgumentError(f"The team {run.team} has no experiment {name!r}. It has: {names}.")
    return found


def _job(row: Rescore, files: Mapping[str, str], entry: str, candidate_id: int | None) -> Job:
    rescoring = row.rescoring
    job = fresh_job(
        rescoring.version.evaluator_id,
        files,
        entry,
        is_holdout=rescoring.is_holdout,
        then=(TASK, rescoring.pk),
        rescoring=rescoring.pk,
        row=row.pk,
        candidate=candidate_id,
    )
    job.due_at += row.rank * PACE
    return job


def _jobs(rescoring_id: int) -> QuerySet[Job]:
    return Job.objects.filter(search=None, is_fresh=True, context__rescoring=rescoring_id)


def collect(rescoring_id: int) -> None:
    rescoring = Rescoring.objects.select_related("version__experiment").filter(pk=rescoring_id).first()
    if not rescoring:
        _jobs(rescoring_id).delete()  # its run or experiment is gone
        return
    with recording(rescoring.run_id) as recorder:
        for job in _jobs(rescoring_id).filter(outcome__isnull=False).defer("files"):
            assert job.outcome
            outcome = (
                {"valid": False, "error": job.outcome["fault"]} if "fault" in job.outcome else job.outcome
            )
            evaluation = evaluation_from(outcome, Purpose.RESCORE)
            rescoring.rows.filter(pk=job.context["row"]).update(
                is_done=True,
                score=evaluation.score if evaluation.valid else None,
                error=shorten(evaluation.error.strip().rpartition("\n")[2], ERROR_SUMMARY),
                changes=evaluation.changes or [],
            )
            if candidate := recorder.run.candidates.filter(pk__in=[job.context["candidate"]]).first():
                evaluation.candidate, evaluation.note = candidate, str(rescoring)
                evaluation.save()
            job.delete()
        if not _jobs(rescoring_id).exists():
            rescoring.rows.filter(is_done=False).update(is_done=True, error="No worker took it up in time.")
            Rescoring.objects.filter(pk=rescoring_id).update(is_done=True)


def sweep() -> None:
    for pk in Rescoring.objects.filter(is_done=False).order_by().values_list("pk", flat=True):
        if not _jobs(pk).exists() or _jobs(pk).filter(outcome__isnull=False).exists():
            nudge(Queue.CONTROL, TASK, pk)
