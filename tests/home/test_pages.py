from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from experiments import services as experiments
from experiments.launchers import launchers
from fleet import jobs
from fleet.models import Evaluator, Job
from portal import leases, workers
from portal.celery import Queue
from portal.errors import AuthError, BackendError
from portal.models import Worker
from runs.models import Run, RunState
from runs.recorder import recording
from tests.factories import add_candidates
from tests.home.conftest import move, open_kinds, start, sweep

MARKUP = "<img src=x onerror=alert(1)>"


def launch(user, name):
    """A fleet run with one job waiting."""
    team = user.memberships.get().team
    version = experiments.copy_example(actor=user, team=team, example="template", name=name)
    run = experiments.launch(
        actor=user, version=version, launcher=launchers["fleet"], name=name, options={"model": "tuner"}
    )
    jobs.submit([Job(search=run.search, evaluator=run.search.evaluator, filename="a.py", files={})])
    return run


def fail(run, error):
    with recording(run.pk) as recorder:
        recorder.fail(error)
    sweep()


def test_home_shows_a_runs_rise_and_time_left_and_only_to_its_team(team, viewer, outsider, visit):
    run = start(team, MARKUP, planned=200)
    add_candidates(run, [None, *(number % 70 for number in range(99))])
    Run.objects.update(paced_at=timezone.now() - timedelta(hours=1))

    home = visit(viewer).get("/api/v1/home/").json()

    [shown] = home["running"]
    assert shown["sparkline"] == sorted(shown["sparkline"])
    assert (shown["sparkline"][0], shown["sparkline"][-1], shown["done"]) == (3, 69, 0.5)
    assert shown["seconds_left"] == pytest.approx(3600, rel=0.1)
    assert [(best["number"], best["first_score"], best["score"]) for best in home["bests"]] == [(70, 0, 69)]
    assert MARKUP not in visit(viewer).get("/").text
    theirs = visit(outsider).get("/api/v1/home/").json()
    assert (theirs["running"], theirs["bests"]) == ([], [])


@pytest.mark.parametrize(
    ("cost", "unpriced", "spend"),
    [
        (None, 3, "unknown"),
        (0, 0, "$0.00"),
        (0.0042, 0, "$0.0042"),
        (1e-6, 0, "$0.000001"),
        (1234.5, 1, "at least $1,234.50"),
    ],
)
def test_an_unknown_spend_is_never_zero(team, viewer, visit, cost, unpriced, spend):
    start(team, cost=cost, unpriced_calls=unpriced)

    assert f"<dd>{spend}</dd>" in visit(viewer).get("/").text


def test_what_needs_attention_comes_with_the_action_that_fixes_it(member, viewer, visit):
    run, client = launch(member, "Ours"), visit(member)
    fail(run, BackendError(MARKUP))

    page = client.get("/").text
    assert f'action="/runs/{run.pk}/actions/resume/"' in page
    assert MARKUP not in page + client.get("/alerts/").text
    assert "/actions/" not in visit(viewer).get("/").text

    client.post(f"/runs/{run.pk}/actions/resume/")
    assert client.get("/api/v1/home/").json()["attention"] == []

    fail(run, AuthError("The key was refused."))
    assert [entry["action"] for entry in client.get("/api/v1/home/").json()["attention"]] == ["replace-key"]


def test_queries_do_not_grow_with_rows(member, visit):
    client, team = visit(member), member.memberships.get().team

    def queries_after_adding(count):
        for _ in range(count):
            add_candidates(launch(member, f"Run {Run.objects.count()}"), [1.0, 2.0])
            fail(start(team), BackendError("No."))
            workers.beat(Run.objects.count(), list(Queue), [])
        with CaptureQueriesContext(connection) as queries:
            for path in ("/", "/alerts/", "/fleet/", "/api/v1/home/", "/api/v1/alerts/", "/api/v1/fleet/"):
                assert client.get(path).status_code == 200
        return len(queries)

    assert queries_after_adding(1) == queries_after_adding(3)


def test_someone_who_cannot_launch_is_told_whom_to_ask(viewer, visit):
    page = visit(viewer).get("/").text

    assert "ask an owner" in page
    assert "Run the" not in page


def test_the_fleet_counts_other_teams_work_without_naming_it(member, outsider, visit):
    ours, theirs = launch(member, "Ours"), launch(outsider, "Their secret")
    workers.beat(1, list(Queue), ["gpu"])

    with leases.hold("evaluate:1") as lease:
        theirs.search.jobs.update(lease=lease)
        fleet, page = visit(member).get("/api/v1/fleet/").json(), visit(member).get("/fleet/").text

    rows = [(row["name"], row["run"], row["running"], row["waiting"]) for row in fleet["evaluations"]]
    assert rows == [("Ours", ours.pk, 0, 1), ("Other runs", None, 1, 0)]
    assert (fleet["warning"], fleet["workers"][0]["labels"]) == ("", ["gpu"])
    assert "Their secret" not in page


def test_a_run_that_waits_for_a_worker_says_so_everywhere(member, visit):
    run, client = launch(member, "Ours"), visit(member)
    paths = ("/", "/fleet/", f"/runs/{run.pk}/", f"/fleet/runs/{run.pk}/", f"/api/v1/runs/{run.pk}/")

    def warned(text):
        return {text in client.get(path).text for path in paths}

    workers.beat(1, list(Queue), [])
    assert warned("No worker is listening") == {False}
    Worker.objects.update(seen_at=timezone.now() - 2 * workers.SILENCE)
    assert warned("No worker is listening, so nothing runs") == {True}
    workers.beat(1, [queue for queue in Queue if queue != Queue.EVALUATE], [])
    assert warned("skerry worker --queues evaluate") == {True}

    Job.objects.update(due_at=timezone.now() - timedelta(minutes=5))
    assert sweep() == open_kinds() == ["dead_evaluator"]
    move(run, RunState.CANCELLED)
    sweep()
    assert open_kinds() == []
    assert "No worker is listening" not in client.get(f"/runs/{run.pk}/").text


def test_a_run_that_waits_for_a_label_says_so_only_to_its_team(member, outsider, visit):
    run = launch(member, "Ours")
    Evaluator.objects.update(worker_label="gpu")
    Job.objects.update(due_at=timezone.now() - timedelta(minutes=5))
    workers.beat(1, list(Queue), [])

    assert sweep() == ["dead_evaluator"]
    for path in ("/", "/fleet/", f"/fleet/runs/{run.pk}/"):
        assert "labelled gpu" in visit(member).get(path).text
    assert "gpu" not in visit(outsider).get("/api/v1/fleet/").text

    workers.beat(2, list(Queue), ["gpu"])
    sweep()
    assert open_kinds() == []
