import pytest
from django.utils import timezone

from experiments.famou import following, logs
from experiments.famou.models import CloudExperiment
from tests.live import eventually


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(logs, "WORKER_QUIET_SECONDS", 0.2)


def copy_when_due():
    CloudExperiment.objects.filter(log_due_at__isnull=False).update(log_due_at=timezone.now())
    logs.copy_due()


def copy_until(holds):
    return eventually(lambda: copy_when_due() or holds())


def is_all_in():
    return CloudExperiment.objects.get().log_due_at is None


def test_the_clouds_log_joins_the_runs_once(desk):
    desk.started("COMPLETED")

    desk.get(f"runs/{desk.id}/events/")
    copy_until(is_all_in)
    text = desk.client.get(f"/runs/{desk.id}/famou/log/").getvalue().decode()

    assert text.count("iteration 9 scored") == 1


def test_a_log_longer_than_the_replay_is_whole_though_nobody_read_it(desk, monkeypatch):
    monkeypatch.setattr(logs, "SHORT_REPLAY", 5)
    monkeypatch.setattr(logs, "LONGEST_REPLAY", 40)
    experiment = desk.started()
    experiment.log += [f"early {number}" for number in range(30)]
    copy_until(lambda: "early 29" in desk.log)

    experiment.log += [f"late {number}" for number in range(30)]
    experiment.complete(finds=1)
    desk.poll()
    copy_until(is_all_in)

    assert [line for line in desk.log.splitlines() if line in experiment.log] == experiment.log


def test_lines_that_are_no_longer_replayed_are_named(desk, monkeypatch):
    monkeypatch.setattr(logs, "SHORT_REPLAY", 2)
    monkeypatch.setattr(logs, "LONGEST_REPLAY", 4)
    desk.started("COMPLETED").log += ["more"] * 8

    copy_until(is_all_in)

    assert "no longer replays lines 1 to 7" in desk.log


@pytest.mark.parametrize("fault", ["InternalServerError", 503])
def test_a_refused_log_can_still_be_read_and_is_copied_later(desk, cloud, fault):
    desk.started("COMPLETED")
    cloud.fail("GetLogs", fault)

    assert desk.get(f"runs/{desk.id}/events/")["results"]
    copy_until(lambda: "iteration 10 scored" in desk.log)


def test_the_end_of_one_log_does_not_close_that_of_a_continuation(desk):
    experiment = desk.started("COMPLETED")
    stale = following.experiments().get()
    desk.act("continue", iterations=10, confirm=True)
    experiment.complete(finds=1)
    desk.poll()

    logs.copy([stale])

    assert not is_all_in()
