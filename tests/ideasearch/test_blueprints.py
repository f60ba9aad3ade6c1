"""Generated evaluator blueprints, and blueprints as the evaluator of a search on the fleet."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from fleet import jobs
from fleet.models import Job
from ideasearch import services
from ideasearch.forms import RegisterForm, StationForm
from ideasearch.magnus import scoring
from ideasearch.magnus.station import RefusedError, Station
from ideasearch.models import EvaluatorJob
from portal.api.base import read_form
from portal.errors import InvalidArgumentError, NetworkError
from portal.models import Connection
from tests.ideasearch.conftest import launch

ECHO = "import os\ndef evaluate(idea):\n    return {'score': -1, 'info': [idea, os.getenv('MAGNUS_TOKEN')]}"
AWKWARD = '\'; touch made #\n"$(id)" `id` 圆周率\\'


@pytest.fixture
def register(member, connected):
    return lambda **fields: services.register(
        actor=member, values=read_form(RegisterForm, {"blueprint_id": "mine", **fields})
    )


def scored(station, idea):
    job_id = Station.of(Connection.objects.get(kind="magnus")).launch("mine", {"idea": idea})
    return json.loads(station.jobs[job_id].result)


@pytest.mark.parametrize("idea", [AWKWARD, ""])
def test_a_generated_blueprint_gives_the_function_the_idea_and_no_token(register, station, idea):
    register(evaluator=ECHO)

    assert scored(station, idea) == {"score": -1, "info": [idea, None]}


@pytest.mark.parametrize(
    ("body", "seconds", "reason"),
    [
        ("while True: pass", 0.2, "longer than 0.2 s"),
        ("1 / 0", 60, "ZeroDivisionError"),
        ("import os; os._exit(1)", 60, "died"),
    ],
)
def test_a_generated_blueprint_scores_0_with_the_reason(register, station, body, seconds, reason):
    register(evaluator=f"def evaluate(idea):\n    {body}", timeout=seconds)

    result = scored(station, "x")

    assert result["score"] == 0
    assert reason in result["info"]


def test_a_function_that_the_image_cannot_load_fails_its_job(register, station):
    register(evaluator=f"import not_in_the_image\n{ECHO}")

    job = station.jobs[Station.of(Connection.objects.get(kind="magnus")).launch("mine", {"idea": "x"})]

    assert (job.status, job.result) == ("Failed", None)
    assert "No module named 'not_in_the_image'" in job.log


def test_another_blueprint_is_overwritten_only_when_asked(register, station):
    with pytest.raises(InvalidArgumentError, match="already has"):
        register(evaluator=ECHO, blueprint_id="pi-eval")
    assert station.blueprints["pi-eval"].code == ""

    assert (
        register(evaluator=ECHO, blueprint_id="pi-eval", overwrite=True) == station.blueprints["pi-eval"].code
    )


def test_the_smoke_test_is_offered_first(member, connected, station):
    station.add_blueprint("a-first", "A")
    station.add_blueprint("ideasearch-demo-eval", "Demo")

    offered = services.evaluators(actor=member, values=read_form(StationForm, {}))

    assert [each.id for each in offered] == ["ideasearch-demo-eval", "a-first", "pi-eval"]


@pytest.fixture
def job(member, connected):
    search = launch(member, example="pi", models="tuner", evaluator_blueprint_id="pi-eval").search
    return Job.objects.create(
        search=search, evaluator=search.evaluator, filename="i", files={"i": "3"}, is_remote=True
    )


def outcome_of(job, looks=2):
    for _ in range(looks):
        scoring.score(job.evaluator_id)
    return Job.objects.get(pk=job.pk).outcome


@pytest.mark.parametrize(
    ("status", "result", "score", "error"),
    [
        ("Success", '{"score": -2.5, "info": "x"}', -2.5, ""),
        ("Success", "oops", None, "not JSON"),
        ("Success", None, None, "magnus image refresh"),
        ("Failed", "Container FAILED during execution", None, "ended as Failed. (Evaluator job"),
    ],
)
def test_a_station_job_becomes_the_outcome(job, station, status, result, score, error):
    assert outcome_of(job) is None
    [remote] = station.jobs.values()
    remote.status, remote.result = status, result

    outcome = outcome_of(job)

    assert (outcome["score"], jobs.waiting().count()) == (score, 0)
    assert error in outcome["error"]


def test_an_idea_that_the_blueprint_refuses_is_invalid_and_the_search_goes_on(job, monkeypatch):
    def refuse(station, blueprint_id, parameters):
        raise RefusedError("HTTP 400: Not a formula")

    monkeypatch.setattr(Station, "launch", refuse)

    outcome = outcome_of(job)

    assert (outcome["valid"], "fault" in outcome, EvaluatorJob.objects.exists()) == (False, False, False)
    assert "Not a formula" in outcome["error"]


def test_an_evaluation_past_its_limit_is_terminated(job, station):
    outcome_of(job)
    EvaluatorJob.objects.update(running_at=timezone.now() - timedelta(seconds=301))

    assert "longer than its limit" in outcome_of(job)["error"]
    assert [remote.status for remote in station.jobs.values()] == ["Terminated"]


def test_a_cancelled_search_terminates_its_evaluations(job, station):
    outcome_of(job)
    Job.objects.all().delete()

    scoring.score(job.evaluator_id)

    assert [remote.status for remote in station.jobs.values()] == ["Terminated"]
    assert not EvaluatorJob.objects.exists()


def test_an_evaluation_whose_reply_was_lost_is_not_launched_again(job, station):
    station.lose = ["reply"]

    assert "was lost" in outcome_of(job, looks=3)["error"]
    assert len(station.jobs) == 1


def test_a_proxys_404_neither_loses_an_evaluation_nor_passes_for_a_free_id(job, station, register):
    outcome_of(job)
    station.is_down = True

    assert outcome_of(job) is None
    with pytest.raises(NetworkError, match="HTTP 404"):
        register(evaluator=ECHO, blueprint_id="pi-eval")
    assert ("POST", "/api/blueprints") not in station.requests
