"""The cloud's leaderboard, as candidates of the run."""

from dataclasses import dataclass, field

from django.db.models import QuerySet

from experiments.famou.cloud import Cloud, is_passing
from experiments.famou.models import CloudExperiment
from experiments.famou.replies import Row
from portal import bulk
from portal.errors import SkerryError
from portal.prepared import prepared
from runs.models import Candidate, Evaluation, Source
from runs.recorder import NewCandidate, Recorder, digest_of

ROWS_READ = 100
_INVALID = {"FAILED", "INVALID", "ERROR"}


@dataclass
class Harvest:
    order: list[str] = field(default_factory=list)
    """Every row's key, best first."""
    rows: list[tuple[Row, str | None]] = field(default_factory=list)
    """The rows that are new or lacked their code, with the code."""


def fetch(cloud: Cloud, experiment: CloudExperiment) -> Harvest:
    """Makes no query."""
    harvest = Harvest()
    for row in cloud.leaderboard(experiment.exp_id, ROWS_READ):
        harvest.order.append(row.key)
        if row.key in experiment.rows and row.key not in experiment.codeless:
            continue
        code, problem = None, "Famou gives no link to it."
        try:
            code = cloud.program(row.url) if row.url else None
        except SkerryError as error:
            if is_passing(error):
                raise
            problem = str(error)
        harvest.rows.append((row, code))
        if code is None and row.key not in experiment.rows:
            cloud.warnings.append(f"The code at rank {row.rank + 1} of the leaderboard is missing. {problem}")
    return harvest


def keep(recorder: Recorder, experiment: CloudExperiment, harvest: Harvest) -> None:
    run, rows = recorder.run, experiment.rows
    for row, code in sorted(harvest.rows, key=lambda pair: (pair[0].generation or 0, -pair[0].rank)):
        _keep_row(recorder, experiment, row, {} if code is None else {experiment.filename: code})
    # Scores come with two decimals, so the best few often tie. The cloud's order tells them apart.
    ranking = list(dict.fromkeys(rows[key] for key in harvest.order if key in rows))
    if run.best_score is not None:
        tied = {number for (number,) in _standing_at(run.pk, run.best_score)}
        run.best_number = next((number for number in ranking if number in tied), run.best_number)
    kept = [rows, experiment.codeless, ranking, run.pk]
    bulk.update(CloudExperiment, ["rows", "codeless", "ranking"], [kept])


@prepared
def _standing_at(run_id: int, score: float) -> "QuerySet[Candidate, tuple[int]]":
    return Candidate.objects.filter(run=run_id, standing=score).values_list("number")


def _keep_row(recorder: Recorder, experiment: CloudExperiment, row: Row, files: dict[str, str]) -> None:
    run, hybrid = recorder.run, getattr(experiment, "hybrid", None)
    if row.key in experiment.rows:
        if files and row.key in experiment.codeless:
            number = experiment.rows[row.key]
            run.candidates.filter(number=number).update(digest=digest_of(files))
            Source.objects.filter(candidate__run=run, candidate__number=number).update(files=files)
            experiment.codeless.remove(row.key)
    elif files and hybrid and (twin := _twin(recorder, files)):  # Skerry scored it, to full precision
        experiment.rows[row.key] = twin.number
    elif files or not (hybrid and hybrid.started_at):
        valid = row.combined_score is not None and row.status.upper() not in _INVALID
        error = "" if valid else f"Famou lists it as {row.status or 'unscored'}."
        evaluation = Evaluation(score=row.combined_score, valid=valid, error=error)
        added = add_candidate(
            recorder, files, evaluation, "Famou", island=row.island_id, generation=row.generation
        )
        experiment.rows[row.key] = added.number if added.repeat_of is None else added.repeat_of
        if not files:
            experiment.codeless.append(row.key)


def add_candidate(
    recorder: Recorder, files: dict[str, str], evaluation: Evaluation, origin: str, **place: int | None
) -> Candidate:
    score = evaluation.score if evaluation.valid else None
    candidate = Candidate(score=score, error=evaluation.error, origin=origin, **place)
    if files and (twin := _twin(recorder, files)) and twin.score == score:
        candidate.repeat_of = twin.number
    recorder.add_candidates([NewCandidate(candidate, files, [evaluation])])
    return candidate


def _twin(recorder: Recorder, files: dict[str, str]) -> Candidate | None:
    return next(iter(_first_with(recorder.run.pk, digest_of(files))), None)


@prepared
def _first_with(run_id: int, digest: str) -> QuerySet[Candidate]:
    return Candidate.objects.filter(run=run_id, digest=digest).order_by("number")[:1]
