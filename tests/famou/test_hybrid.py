import asyncio
import json
from datetime import timedelta

import pytest
from django.utils import timezone
from hypothesis import given, settings
from hypothesis import strategies as st

from experiments.famou.hybrid import loop, records, supervising
from experiments.famou.models import Hybrid, Task
from fleet.sandbox import Outcome
from portal.errors import NetworkError
from portal.models import Lease
from tests.fakes.famou import DROP_REPLY
from tests.famou.conftest import Desk


class Evaluator:
    """What `skerry evaluator` says to the portal."""

    def __init__(self, desk):
        self.desk, self.path = desk, f"runs/{desk.id}/famou/evaluator/"
        self.terms = desk.post(f"{self.path}lease/", host="laptop")

    def turn(self, scores=None, running=(), wanted=1):
        Task.objects.filter(due_at__isnull=False).update(due_at=timezone.now())
        scored = [
            {"id": key, "outcome": vars(Outcome(score, True, True, metrics={"combined_score": score}))}
            for key, score in (scores or {}).items()
        ]
        fields = {"scored": scored, "running": list(running), "wanted": wanted}
        return self.desk.post(f"{self.path}turn/", lease=self.terms["lease"], **fields)

    def take(self, count=1):
        return [work["id"] for work in self.turn(wanted=count)["work"]]

    @property
    def health(self):
        return self.desk.get(f"runs/{self.desk.id}/famou/")["evaluator"]["health"]


@pytest.fixture
def experiment(desk):
    return desk.started(evaluator_on="here")


@pytest.fixture
def evaluator(desk, experiment):
    return Evaluator(desk)


def lapse():
    Lease.objects.update(expires_at=timezone.now() - timedelta(seconds=1))


def test_a_result_is_delivered_and_kept_with_its_code_and_full_precision(desk, experiment, evaluator):
    task = experiment.offer("x = 2\n", timeout=7)
    [work] = evaluator.turn()["work"]

    evaluator.turn({work["id"]: 2 / 3})
    desk.poll()  # the leaderboard says 0.67

    assert (work["code"], work["seconds"]) == ("x = 2\n", 7)
    assert task.results == [{"status": "SUCCESS", "combined_score": 2 / 3, "validity": 1, "error_info": ""}]
    assert (desk.run["candidates"], desk.run["best_score"]) == (2, 2 / 3)


def test_not_running_means_wait_until_the_state_is_final(desk):
    experiment = desk.started("DRAFT", evaluator_on="here")
    evaluator = Evaluator(desk)

    for status, over in [("DRAFT", False), ("PAUSED", False), ("CANCELLED", True)]:
        experiment.move(status)
        desk.poll()
        assert evaluator.turn() == {"work": [], "over": over}
    assert experiment.registered


def test_a_running_task_has_heartbeats_and_is_not_handed_out_twice(experiment, evaluator):
    task = experiment.offer("x = 2\n")
    assert evaluator.health == "idle"

    answer = evaluator.turn(running=evaluator.take())

    assert (answer["work"], task.heartbeats, evaluator.health) == ([], 1, "working")


def test_heartbeats_go_on_while_famou_refuses_more_work(experiment, evaluator):
    task = experiment.offer("x = 2\n")
    running = evaluator.take(2)
    experiment.move("PAUSED")

    evaluator.turn(running=running, wanted=1)

    assert task.heartbeats == 1


def test_a_viewer_cannot_use_a_members_lease(viewer, team, cloud, evaluator):
    evaluator.desk = Desk(viewer, team, cloud)

    assert evaluator.turn()["error_type"] == "PERMISSION_ERROR"


def test_a_second_copy_is_refused(desk, evaluator):
    assert "already has an evaluator" in Evaluator(desk).terms["msg"]


def test_a_stale_holder_stores_nothing_and_its_successor_gets_the_task(desk, experiment, evaluator):
    task = experiment.offer("x = 2\n")
    [key] = evaluator.take()
    lapse()
    successor = Evaluator(desk)

    assert evaluator.turn({key: 5.0})["lease_lost"]
    assert (task.results, successor.take()) == ([], [key])


@pytest.mark.parametrize("fault", [DROP_REPLY, 503, 401])
def test_a_stored_result_is_sent_until_accepted_even_by_a_successor(
    desk, cloud, experiment, evaluator, fault
):
    task = experiment.offer("x = 2\n")
    [key] = evaluator.take()
    cloud.fail("SubmitResult", fault, fault)
    evaluator.turn({key: 0.5})
    evaluator.turn({key: 0.5})
    lapse()

    assert Evaluator(desk).take() == []
    assert {result["combined_score"] for result in task.results} == {0.5}
    assert (desk.run["candidates"], Task.objects.get().due_at) == (2, None)


def test_a_refused_result_blocks_no_other_and_shows_in_the_health(experiment, evaluator):
    refused, other = experiment.offer("x = 2\n"), experiment.offer("x = 3\n")
    refused.refused = True

    evaluator.turn(dict.fromkeys(evaluator.take(2), 0.5))
    evaluator.turn()
    evaluator.turn()

    assert (len(other.results), evaluator.health) == (1, "repeated upload failure")


def test_a_result_that_is_refused_as_a_duplicate_counts_as_delivered(cloud, experiment, evaluator):
    task = experiment.offer("x = 2\n")
    [key] = evaluator.take()
    cloud.fail("SubmitResult", DROP_REPLY)
    evaluator.turn({key: 0.5})

    task.refused = True
    evaluator.turn()

    assert (len(task.results), Task.objects.get().due_at) == (1, None)


def test_a_refused_key_shows_in_the_health_until_it_works(cloud, evaluator):
    cloud.fail("AssignEvaluation", 401)

    evaluator.turn()
    assert evaluator.health == "authentication failure"
    evaluator.turn()
    assert evaluator.health == "idle"


def test_a_missing_evaluator_is_named_by_the_page_and_each_action(desk, evaluator):
    lapse()
    supervising.sweep()
    command = f"skerry evaluator {desk.id} --folder DIR"

    page = desk.client.get(f"/runs/{desk.id}/evaluator/").text

    assert evaluator.health == "dead"
    assert all(text in page for text in (command, "gone without a word", "Famou gives up in about"))
    assert command in desk.act("pause")["notices"][-1]
    assert not supervising.startable().exists()


def test_the_portal_restarts_its_own_with_back_off_unless_paused_or_over(desk, experiment):
    Hybrid.objects.update(place="portal", starts=4, started_at=timezone.now() - timedelta(seconds=10))
    assert not supervising.may_restart(supervising.startable().get())
    Hybrid.objects.update(started_at=timezone.now() - timedelta(seconds=41))
    assert supervising.may_restart(supervising.startable().get())

    for status in ("PAUSED", "COMPLETED"):
        experiment.move(status)
        desk.poll()
        assert not supervising.startable().exists()


def test_packages_that_the_cloud_names_are_only_reported(desk, experiment, evaluator):
    experiment.offer("x = 2\n", dependencies=["left-pad"])

    [work] = evaluator.turn()["work"]

    assert "left-pad" in desk.log
    assert "left-pad" not in str(work)


def test_a_program_that_cannot_be_fetched_is_failed_in_the_end(cloud, experiment, evaluator):
    task = experiment.offer("x = 2\n")
    cloud.files.clear()

    assert [evaluator.take() for _ in range(4)] == [[]] * 4
    assert [result["status"] for result in task.results] == ["FAILED"]


@settings(max_examples=40)
@given(st.dictionaries(st.sampled_from(["combined_score", "validity", "other"]), st.none() | st.floats()))
def test_every_result_is_strict_json_with_both_numbers(metrics):
    _, result = records.encode(Outcome(ran=True, error="\ud800", metrics=metrics))

    sent = json.loads(result.encode(), parse_constant=pytest.fail)["metrics"]
    assert isinstance(sent["combined_score"], float)
    assert isinstance(sent["validity"], float)


def test_the_loop_offers_a_result_again_after_an_outage_and_rests_when_idle(monkeypatch):
    rests, reports = [], []
    answers = [
        loop.Answer(work=[loop.Work(id=1, code="", seconds=1)]),
        None,
        loop.Answer(),
        loop.Answer(over=True),
    ]

    async def rest(seconds):
        rests.append(seconds)

    async def exchange(report):
        reports.append([scored.id for scored in report.scored])
        if answer := answers.pop(0):
            return answer
        raise NetworkError("down")

    async def score(work):
        return Outcome()

    monkeypatch.setattr(asyncio, "sleep", rest)
    asyncio.run(loop.evaluate_until_over(exchange, score, 1))

    assert (reports, rests) == ([[], [1], [1], []], [5, 5])
