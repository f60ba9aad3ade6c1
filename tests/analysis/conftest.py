import pytest

from runs.analysis import summarising
from runs.models import Candidate, Evaluation, Run
from runs.recorder import NewCandidate, recording


@pytest.fixture
def run(team, viewer, client):
    """An empty run, with the client signed in as a viewer of its team."""
    client.force_login(viewer)
    return Run.objects.create(team=team, name="A run", backend="any")


@pytest.fixture
def api(client):
    def get(path, **query):
        response = client.get(f"/api/v1/{path}/", query)
        assert response.status_code == 200, response.text
        return response.json()

    return get


@pytest.fixture
def small_steps(monkeypatch):
    """So that a few candidates make many summaries."""
    for name, value in {"MARGIN": 1, "FEWEST": 2, "MOST": 3}.items():
        monkeypatch.setattr(summarising, name, value)


def catch_up(run):
    while summarising.step(run.pk):
        pass
    run.refresh_from_db()


def add(run, score, *parents, metrics=None, files=None, origin="model", **fields):
    with recording(run.pk) as recorder:
        candidate = Candidate(score=score, parents=list(parents), origin=origin, **fields)
        evaluation = Evaluation(score=score, valid=score is not None, metrics=metrics or {})
        files = files or {"a.py": f"x = {recorder.run.candidate_count}\n"}
        recorder.add_candidates([NewCandidate(candidate, files, [evaluation])])
    run.refresh_from_db()
