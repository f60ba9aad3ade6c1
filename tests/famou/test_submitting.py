import re

import pytest
import yaml
from django.urls import reverse
from hypothesis import given
from hypothesis import strategies as st

from experiments.famou.configs import suggest_name
from fleet.models import Job
from fleet.sandbox import Outcome
from portal.models import Connection
from runs.models import Run
from tests.fakes.famou import DROP_REPLY, DROP_REQUEST, KEY
from tests.famou.conftest import FILES, Desk


def uploaded(cloud):
    return cloud.packages[cloud.only.file_id]


def finish_local_test(desk, monkeypatch, outcome):
    monkeypatch.setattr("experiments.famou.submitting.QUICK_TEST_SECONDS", 0)
    desk.work()
    assert [job.seconds for job in Job.objects.all()] == [300]
    assert desk.cloud.packages == {}
    Job.objects.update(outcome=vars(outcome))
    desk.work()


@given(st.text(), st.integers(0, 12))
def test_suggested_names_are_valid_and_never_taken(title, count):
    taken = set()
    for _ in range(count + 1):
        name = suggest_name(title, taken)
        assert re.fullmatch("[A-Za-z0-9_]{1,20}", name)
        assert name not in taken
        taken.add(name)


def test_a_dry_run_shows_cost_credits_and_files_and_keeps_nothing(desk, cloud):
    preview = desk.launch(dry_run=True, base_url=cloud.url, api_key=KEY)

    assert (preview["estimated_cost"], preview["available_credits"]) == (1000, 100_000)
    assert (preview["cloud_name"], preview["upload"]) == ("Route_planner", sorted(FILES))
    assert (Run.objects.count(), Connection.objects.count(), cloud.packages) == (0, 1, {})


def test_nothing_is_launched_without_a_yes_to_the_current_price(desk, cloud):
    asked = desk.launch(confirm=False)
    cloud.extras["withholding_fee"] = {"estimatedCost": 2000}
    asked_again = desk.launch(confirm=asked["seal"])

    assert "1,000 credits" in asked["question"]
    assert "2,000 credits" in asked_again["question"]
    assert not Run.objects.exists()
    assert desk.launch(confirm=asked_again["seal"])["state"] == "queued"


def test_too_few_credits_stop_with_the_shortfall(desk, cloud):
    cloud.credits = 300

    assert "shortfall of 700" in desk.launch()["msg"]
    assert not Run.objects.exists()


def test_an_estimate_without_a_cost_is_an_error(desk, cloud):
    cloud.extras["withholding_fee"] = {"estimatedCost": None}

    assert "estimatedCost" in desk.launch(dry_run=True)["msg"]


@pytest.mark.parametrize(
    ("fault", "error_type"),
    [
        (401, "AUTH_ERROR"),
        (429, "SYSTEM_NETWORK"),
        (502, "SYSTEM_NETWORK"),
        (DROP_REPLY, "SYSTEM_NETWORK"),
        ("AccountNoPermissionHybrid", "PERMISSION_ERROR"),
        ("InvalidRequest", "INVALID_ARGUMENT"),
        ("SomethingNew", "API_ERROR"),
    ],
)
def test_a_failed_estimate_has_one_of_the_five_types_and_no_key(desk, cloud, fault, error_type):
    cloud.fail("withholding_fee", fault)

    refusal = desk.launch()

    assert refusal["error_type"] == error_type
    assert KEY not in str(refusal)
    assert not Run.objects.exists()


@pytest.mark.parametrize(
    ("config", "options", "said"),
    [
        ("timeouts: {heartbeat_wait_hours: 169}", {}, "1 to 168"),
        ("timeouts: {evaluation_wait_hours: 49}", {}, "1 to 48"),
        ("timeouts: {evaluation_wait_hours: .nan}", {}, "1 to 48"),
        ("timeouts: {other: 1}", {}, "'other' was unexpected"),
        ("cloud_type:", {}, "refuse cloud_type in config.yaml"),
        ("gpu: true", {}, "gpu"),
        ("cloud_type: Hybrid", {}, "'Hybrid' is not one of"),
        ("cloud_type: hybrid", {"mode": "normal"}, "would upload the evaluator"),
        ("", {"cloud_name": "with-hyphen"}, "letters, digits and underscores"),
        ("", {"cloud_name": "a" * 21}, "at most 20"),
        ("", {"mode": "normal", "evaluator_on": "here"}, "Choose hybrid"),
    ],
)
def test_what_famou_would_refuse_is_refused_with_its_limit(desk, cloud, config, options, said):
    assert said in desk.launch(config, **options)["msg"]
    assert cloud.calls == []


def test_a_connection_can_raise_the_evaluation_limit(desk, owner, team, cloud, connection):
    path = f"/api/v1/famou/connections/{connection.pk}/allowance/"
    Desk(owner, team, cloud).client.put(path, {"evaluation_wait_hours": 120}, content_type="application/json")

    preview = desk.launch("timeouts: {evaluation_wait_hours: 120}", mode="hybrid", dry_run=True)

    assert (preview["evaluation_wait_hours"], preview["heartbeat_wait_hours"]) == (120, 48)


def test_normal_mode_uploads_the_folder_without_cloud_type(desk, cloud):
    desk.launch("cloud_type: public\nskerry: {seed: 1}\n", files={".secret": "x"})
    desk.work()

    assert set(uploaded(cloud)) == set(FILES)
    assert {"cloud_type", "skerry"}.isdisjoint(yaml.safe_load(uploaded(cloud)["config.yaml"]))
    assert desk.run["backend_status"] == "DRAFT"


def test_files_saved_on_windows_go_up_as_clean_ones(desk, cloud):
    texts = {"config.yaml": FILES["config.yaml"].replace("prompt.md", "提示.md"), "提示.md": "改进。\n"}
    desk.launch(files={name: "\ufeff" + text.replace("\n", "\r\n") for name, text in texts.items()})
    desk.work()

    assert uploaded(cloud)["提示.md"].decode() == texts["提示.md"]
    assert yaml.safe_load(uploaded(cloud)["config.yaml"])["system_message"] == "提示.md"


def test_hybrid_uploads_three_files_once_the_local_test_passes(desk, cloud, monkeypatch):
    desk.launch(mode="hybrid")
    finish_local_test(desk, monkeypatch, Outcome(score=1 / 3, valid=True, ran=True))

    config = yaml.safe_load(uploaded(cloud)["config.yaml"])
    assert set(uploaded(cloud)) == {"config.yaml", "init.py", "prompt.md"}
    assert (config["cloud_type"], config.get("evaluator")) == ("hybrid", None)
    assert "heartbeat_wait_hours 48, evaluation_wait_hours 24" in desk.log
    assert desk.run["best_score"] == 1 / 3


def test_an_invalid_local_test_uploads_nothing(desk, cloud, monkeypatch):
    desk.launch("cloud_type: hybrid")
    finish_local_test(desk, monkeypatch, Outcome(score=1, ran=True, error="validity is 0, not 1."))

    assert (desk.run["state"], cloud.packages) == ("failed", {})
    assert "validity is 0" in desk.run["error"]


@pytest.mark.parametrize("options", [{}, {"cloud_name": "mine"}])
def test_a_double_click_launches_once(desk, options):
    first, second = desk.launch(**options), desk.launch(**options)

    assert second["run"] == first["id"] == Run.objects.get().pk


@pytest.mark.parametrize("fault", [None, DROP_REPLY, DROP_REQUEST, 429, 500, "InternalServerError"])
def test_one_experiment_is_created_whatever_is_lost_or_redelivered(desk, cloud, fault):
    cloud.unique_names = False
    cloud.fail("CreateExperiment", fault)
    desk.launch()

    for later in (False, False, True, True):
        desk.work(later)

    assert desk.get(f"runs/{desk.id}/famou/")["exp_id"] == cloud.only.id


def test_a_lost_create_is_not_repeated_while_it_may_still_arrive_or_cannot_be_looked_for(desk, cloud):
    cloud.fail("CreateExperiment", DROP_REQUEST)
    desk.launch()
    cloud.fail("ListExperiments", None, 401, 503)

    for later in (False, False, True, True):
        desk.work(later)

    assert (len(cloud.made("CreateExperiment")), desk.run["state"]) == (1, "queued")


@pytest.mark.parametrize("listed", [{"fileId": ""}, {"name": "renamed"}])
def test_a_lost_create_is_found_in_a_list_that_differs(desk, cloud, listed):
    cloud.unique_names = False
    cloud.ListExperiments = lambda body: [each.summary() | listed for each in cloud.experiments.values()]
    cloud.fail("CreateExperiment", DROP_REPLY)
    desk.launch()

    desk.work()
    desk.work(later=True)

    assert desk.get(f"runs/{desk.id}/famou/")["exp_id"] == cloud.only.id


def test_a_name_that_is_taken_on_the_cloud_is_not_suggested(desk, cloud):
    cloud.start_elsewhere("Route_planner")

    assert desk.launch(dry_run=True)["cloud_name"] == "Route_planner_2"


@pytest.mark.parametrize(
    ("hours", "said"), [(72, "heartbeat_wait_hours 72, evaluation_wait_hours 24"), (169, "from 1 to 168")]
)
def test_any_test_of_a_hybrid_folder_echoes_its_timeouts(desk, hours, said):
    version = desk.save(f"cloud_type: hybrid\ntimeouts: {{heartbeat_wait_hours: {hours}}}")
    path = f"experiments/{version.experiment_id}/evaluations/"
    job = desk.post(path)["id"]
    Job.objects.update(outcome=vars(Outcome(score=1, valid=True, ran=True)))

    assert said in desk.get(f"{path}{job}/")["notes"][0]
    assert said in desk.client.get(reverse("experiment-evaluation", args=[version.experiment_id, job])).text


def test_a_refused_create_fails_the_run_with_the_clouds_words(desk, cloud):
    cloud.start_elsewhere("taken")
    desk.launch(cloud_name="taken")
    desk.work()

    assert (desk.run["state"], desk.run["error_type"]) == ("failed", "INVALID_ARGUMENT")
    assert "the name is taken" in desk.run["error"]


@pytest.mark.parametrize(("fault", "statuses"), [(DROP_REPLY, ["CANCELLED"]), (DROP_REQUEST, [])])
def test_a_cancel_after_a_lost_create_leaves_nothing_running(desk, cloud, fault, statuses):
    cloud.fail("CreateExperiment", fault)
    desk.launch()
    desk.work()

    desk.act("cancel", confirm=True)
    desk.work(later=True)

    assert desk.run["state"] == "cancelled"
    assert [each.status for each in cloud.experiments.values()] == statuses


def test_the_launch_page_previews_and_then_needs_its_seal(desk, connection):
    address = f"/experiments/{desk.save().experiment_id}/launch/?backend=famou"
    values = {"connection": connection.pk, "cloud_name": "mine", "mode": "normal"}

    shown = desk.client.post(address, values)
    seal = shown.context["unconfirmed"].seal
    edited = desk.client.post(address, values | {"mode": "hybrid", "confirm": seal})

    assert "data/private.csv" in shown.text
    assert (edited.status_code, Run.objects.count()) == (200, 0)
    assert desk.client.post(address, values | {"confirm": seal}).url == Run.objects.get().get_absolute_url()
