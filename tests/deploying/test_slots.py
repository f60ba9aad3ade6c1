"""Who gets an evaluation slot: labels, and shares between teams."""

import random
from collections import Counter
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from experiments import services as experiments
from experiments.launchers import launchers
from fleet import evaluating, jobs, labels
from fleet.backend import describe
from fleet.models import Job
from fleet.shares import LEAD_SECONDS, Shares
from portal import leases, workers
from portal.celery import Queue
from portal.errors import InvalidArgumentError
from tests.experiments.test_config import read
from tests.factories import CONFIG


def version_for(user, label=""):
    team = user.memberships.get().team
    version = experiments.copy_example(actor=user, team=team, example="template", name=label)
    version.evaluator.worker_label = label
    version.evaluator.save()
    return version


def queue(version, count=1, **fields):
    return Job.objects.bulk_create(
        Job(evaluator=version.evaluator, filename="x", files={}, **fields) for _ in range(count)
    )


def claim():
    with leases.hold("evaluate:test") as lease:
        return jobs.hand_over(lease, {}, take=1, like=None)


def test_only_a_worker_with_the_label_takes_a_job_that_needs_it_and_it_holds_up_no_other(member, settings):
    special, ordinary = queue(version_for(member, "gpu")), queue(version_for(member))

    assert claim() == ordinary
    settings.WORKER_LABELS = ["big", "gpu"]
    assert claim() == special
    special[0].delete()
    assert claim() == ordinary


def test_a_label_is_nudged_only_while_an_evaluating_worker_has_it(member, monkeypatch):
    nudged = []
    monkeypatch.setattr(jobs, "nudge", lambda queue, task: nudged.append(queue))
    queue(version_for(member, "gpu"))

    for queues in ([Queue.CONTROL], [Queue.EVALUATE]):
        workers.beat(1, queues, ["gpu"])
        jobs.sweep()

    assert nudged == ["evaluate", "evaluate", "evaluate-gpu"]


def test_a_run_and_a_test_say_which_worker_they_wait_for(member, client):
    version = version_for(member, "gpu")
    run = experiments.launch(
        actor=member, version=version, launcher=launchers["fleet"], name="", options={"model": "tuner"}
    )
    queue(version, search=run.search)
    test = experiments.evaluate(actor=member, version=version)
    address = f"/experiments/{version.experiment_id}/evaluations/{test.pk}/"
    client.force_login(member)

    labels.sweep()
    labels.sweep()

    reason = run.events.get(level="warning").message
    assert "skerry worker --labels gpu" in reason
    assert reason in [fact.value for fact in describe(run)]
    assert reason in client.get(address).text
    assert reason == client.get(f"/api/v1{address}").json()["obstacle"]
    with pytest.raises(InvalidArgumentError, match="labelled gpu"):
        labels.check()

    workers.beat(1, [Queue.EVALUATE], ["gpu"])
    assert "Workers labelled gpu" in [fact.value for fact in describe(run)]
    assert reason not in client.get(address).text


def test_a_label_that_no_worker_could_have_is_refused():
    with pytest.raises(InvalidArgumentError, match=r"worker_label.*lower-case"):
        read(CONFIG.format(options="worker_label: My GPU", islands=1))


def test_a_team_with_a_few_new_jobs_is_not_stuck_behind_another_teams_backlog(member, outsider, monkeypatch):
    queue(version_for(member), 30)
    queue(newcomer := version_for(outsider), 3)
    served = []

    def take_a_second(turn, job):
        served.append(job.evaluator == newcomer.evaluator)
        turn._finished[job.pk] = {"score": 1}

    monkeypatch.setattr(evaluating, "shares", Shares())
    monkeypatch.setattr(evaluating, "time", SimpleNamespace(monotonic=lambda: len(served)))
    monkeypatch.setattr(evaluating.Turn, "_evaluate", take_a_second)
    evaluating.drain()

    assert served == [False, True, True, False, False, True, False, False, False, False]


@given(st.lists(st.floats(0.05, 30), min_size=2, max_size=5), st.integers(0, 200), st.integers())
def test_teams_get_equal_time_whatever_their_evaluations_take_and_whoever_came_first(costs, alone, seed):
    shares, used, teams = Shares(), Counter(), list(range(len(costs)))
    order = random.Random(seed)
    for _ in range(alone):
        shares.charge(costs[shares.choose([0])])

    for _ in range(300):
        team = shares.choose(order.sample(teams, len(teams)))
        shares.charge(costs[team])
        used[team] += costs[team]

    times = [used[team] for team in teams]
    assert max(times) - min(times) <= max(costs) + LEAD_SECONDS + 1e-6


def test_a_team_that_was_away_has_saved_up_nothing():
    shares = Shares()
    for _ in range(100):
        shares.choose([1, 2])
        shares.charge(1)

    turns = []
    for _ in range(6):
        turns.append(shares.choose([1, 2, 3]))
        shares.charge(1)

    assert set(turns) == {1, 2, 3}
    assert turns.count(3) <= 3
