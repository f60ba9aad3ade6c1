"""The cloud's leaderboard, as candidates of the run."""

from dataclasses import dataclass, field

from experiments.famou.cloud import Cloud, is_passing
from experiments.famou.models import CloudExperiment
from experiments.famou.replies import Row
from portal.errors import SkerryError
from runs.models import Candidate, Evaluation, Level, Source
from runs.recorder import NewCandidate, Recorder, digest_of

ROWS_READ = 100
_INVALID = {"FAILED", "INVALID", "ERROR"}


@dataclass
class Harvest:
    rows: list[tuple[Row, str | None]] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


def fetch(cloud: Cloud, experiment: CloudExperiment) -> Harvest:
    """The rows that are new or still lack their code. Makes no query."""
    harvest = Harvest()
    for row in cloud.leaderboard(experiment.exp_id, ROWS_READ):
        if row.key in experiment.rows and experiment.rows[row.key] is None:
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
            harvest.problems.append(
                f"The code at rank {row.rank + 1} of the leaderboard is missing. {problem}"
            )
    return harvest


def keep(recorder: Recorder, experiment: CloudExperiment, harvest: Harvest) -> None:
    """A row that Skerry scored itself is there already, with more than the leaderboard's two decimals."""
    hybrid = getattr(experiment, "hybrid", None)
    for row, code in sorted(harvest.rows, key=lambda pair: (pair[0].generation or 0, -pair[0].rank)):
        files = {} if code is None else {experiment.filename: code}
        if (number := experiment.rows.get(row.key)) is not None:
            if files:
                recorder.run.candidates.filter(number=number).update(digest=digest_of(files))
                Source.objects.filter(candidate__run=recorder.run, candidate__number=number).update(
                    files=files
                )
                experiment.rows[row.key] = None
        elif files and hybrid and _twin(recorder, files):
            experiment.rows[row.key] = None
        elif files or not (hybrid and hybrid.started_at):
            experiment.rows[row.key] = None if files else recorder.run.candidate_count
            valid = row.combined_score is not None and row.status.upper() not in _INVALID
            error = "" if valid else f"Famou lists it as {row.status or 'unscored'}."
            evaluation = Evaluation(score=row.combined_score, valid=valid, error=error)
            add_candidate(
                recorder, files, evaluation, "Famou", island=row.island_id, generation=row.generation
            )
    for problem in harvest.problems:
        recorder.log(problem, Level.WARNING)


def add_candidate(
    recorder: Recorder, files: dict[str, str], evaluation: Evaluation, origin: str, **place: int | None
) -> None:
    score = evaluation.score if evaluation.valid else None
    candidate = Candidate(score=score, error=evaluation.error, origin=origin, **place)
    if files and (twin := _twin(recorder, files)) and twin.score == score:
        candidate.repeat_of = twin.number
    recorder.add_candidates([NewCandidate(candidate, files, [evaluation])])


def _twin(recorder: Recorder, files: dict[str, str]) -> Candidate | None:
    return recorder.run.candidates.filter(digest=digest_of(files)).order_by("number").first()
