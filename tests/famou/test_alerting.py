from datetime import timedelta

from django.utils import timezone

from experiments.famou.hybrid import supervising
from experiments.famou.models import CloudExperiment, Hybrid
from runs.alerts import credits
from runs.alerts.models import Alert, Balance
from runs.models import Run
from tests.home.conftest import open_kinds, sweep


def read_credits(connection):
    Balance.objects.update(due_at=timezone.now())
    credits.read(connection.pk)
    return sweep()


def test_low_credits_are_told_once_until_they_are_topped_up(desk, cloud, connection):
    assert read_credits(connection) == []
    cloud.credits = 900
    assert read_credits(connection) == read_credits(connection) == ["low_credits"]

    cloud.credits = 150_000
    assert [(account["left"], account["is_low"]) for account in desk.get("home/")["credits"]] == [(900, True)]
    read_credits(connection)
    assert open_kinds() == []


def test_credits_that_cannot_be_read_are_unknown_and_not_low(desk, connection):
    connection.set_key("not-the-key")
    connection.save()

    assert read_credits(connection) == []
    [account] = desk.get("home/")["credits"]
    assert account["left"] is None
    assert account["error"]


def test_a_pause_about_to_lapse_offers_to_resume(desk):
    desk.started("PAUSED")
    CloudExperiment.objects.update(cancelled_at=timezone.now() + timedelta(hours=13))
    assert sweep() == []

    CloudExperiment.objects.update(cancelled_at=timezone.now() + timedelta(hours=11))

    assert sweep() == sweep() == ["expiring"]
    assert [entry["action"] for entry in desk.get("home/")["attention"]] == ["resume"]


def test_an_evaluator_that_stays_away_is_told_with_the_command_to_start_it(desk):
    desk.started(mode="hybrid", evaluator_on="here")
    supervising.started(desk.id, "a laptop")
    assert sweep() == []

    Hybrid.objects.update(heard_at=timezone.now() - timedelta(minutes=5))
    Run.objects.update(paced_at=timezone.now() - timedelta(minutes=9))

    assert sweep() == ["dead_evaluator"]
    assert f"skerry evaluator {desk.id}" in Alert.objects.get().message


def test_home_measures_a_run_in_iterations_and_credits(desk):
    desk.started()
    for iteration in (2, 4):
        CloudExperiment.objects.update(iteration=iteration, max_iterations=10, used_credits=1000)
        Run.objects.update(revision=100 + iteration)
        sweep()

    [shown] = desk.get("home/")["running"]
    assert (shown["headline"], shown["done"], shown["spend"]) == ("Iteration 4 of 10", 0.4, "1,000 credits")
    assert shown["seconds_left"] > 0


def test_a_refused_continuation_is_not_a_second_finish(desk, cloud):
    experiment = desk.started()
    sweep()
    experiment.complete(finds=1)
    desk.poll()
    assert sweep() == ["finished"]
    ended_at = Run.objects.get().ended_at
    cloud.fail("ContinueExperiment", "StartExperimentExpNumOverLimit")

    assert desk.act("continue", iterations=10, confirm=True)["error_type"] == "API_ERROR"

    assert sweep() == ["finished"]
    assert Run.objects.get().ended_at == ended_at
