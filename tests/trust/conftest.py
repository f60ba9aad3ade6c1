import pytest

from experiments import services as experiments
from experiments.folders import Folder
from experiments.launchers import launchers
from fleet.models import Job
from fleet.sandbox import Outcome
from runs.models import Candidate, Evaluation
from runs.recorder import NewCandidate, recording
from tests.factories import write_experiment

HOLDOUT = """
import runpy
from pathlib import Path

def evaluate(path):
    target = float(Path("holdout/target.txt").read_text())
    return {"combined_score": -abs(runpy.run_path(path)["X"] - target), "feedback": "kept-from-the-model"}
"""


def write_with_holdout(folder, options="", **parts):
    write_experiment(folder, options=f"holdout: holdout/score.py, {options}", **parts)
    (folder / "holdout").mkdir()
    (folder / "holdout/score.py").write_text(HOLDOUT)
    (folder / "holdout/target.txt").write_text("50")
    return folder


@pytest.fixture
def version(team, member, tmp_path):
    folder = Folder.from_directory(write_with_holdout(tmp_path / "task"))
    return experiments.save_folder(actor=member, team=team, name="task", folder=folder)


@pytest.fixture
def run(member, version):
    return experiments.launch(
        actor=member, version=version, launcher=launchers["fleet"], name="", options={"model": "tuner"}
    )


def add(run, *scores, name="init.py"):
    """Each candidate's text is its score."""
    with recording(run.pk) as recorder:
        recorder.add_candidates(
            [
                NewCandidate(Candidate(score=it), {name: str(it)}, [Evaluation(score=it, valid=True)])
                for it in scores
            ]
        )
    run.refresh_from_db()


def work(outcome=lambda text, job: {}):
    """Stand in for the workers. A text scores as it reads, unless `outcome` says otherwise."""
    waiting = list(Job.objects.filter(is_fresh=True, outcome__isnull=True))
    for job in waiting:
        text = job.files["init.py"]
        score = float(text.removeprefix("X ="))
        job.outcome = vars(Outcome(score, valid=True, ran=True)) | {"changes": []} | outcome(text, job)
        job.save()
    return len(waiting)
