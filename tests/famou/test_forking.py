import pytest

from fleet.models import Job
from fleet.sandbox import Outcome
from runs.models import Run
from runs.services import create_run
from tests.factories import add_candidates
from tests.famou.test_submitting import uploaded


@pytest.fixture
def earlier(team, member):
    run = create_run(actor=member, team=team, name="Earlier", backend="openevolve", planned=None)
    add_candidates(run, [1, 3, 2])
    return run


@pytest.mark.parametrize("mode", ["normal", "hybrid"])
def test_a_candidate_is_forked_to_famou_from_the_pages(desk, cloud, connection, earlier, monkeypatch, mode):
    monkeypatch.setattr("experiments.famou.submitting.QUICK_TEST_SECONDS", 0)
    launch = f"/experiments/{desk.save().experiment_id}/launch/"
    fork = desk.client.post(f"/runs/{earlier.pk}/fork/", {"to": launch, "start_from": f"{earlier.pk}:2"})
    url = f"{fork.url}&backend=famou"
    shown = desk.client.get(url).context["form"]
    fields = {field.name: field.value() or "" for field in shown} | {
        "connection": connection.pk,
        "mode": mode,
    }

    seal = desk.client.post(url, fields).context["unconfirmed"].seal
    desk.client.post(url, fields | {"confirm": seal})
    desk.id = Run.objects.get(backend="famou").pk
    desk.work()
    if mode == "hybrid":
        assert Job.objects.get().files == {"init.py": "x = 2\n"}
        Job.objects.update(outcome=vars(Outcome(1, valid=True, ran=True)))
        desk.work()

    assert uploaded(cloud)["init.py"] == b"x = 2\n"
    assert desk.run["facts"]["Forked from"] == f"candidate 2 of run {earlier.pk}"


def test_a_fork_is_not_taken_for_a_second_click_but_its_own_second_click_is(desk, earlier):
    desk.launch()

    assert desk.launch(start_from=str(earlier.pk))["state"] == "queued"
    assert "still going" in desk.launch(start_from=str(earlier.pk))["msg"]
    assert "one program" in desk.launch(start_from=f"{earlier.pk}:0,{earlier.pk}:1")["msg"]
