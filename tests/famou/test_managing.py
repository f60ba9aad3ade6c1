import pytest
import yaml

from tests.fakes.famou import DROP_REPLY, DROP_REQUEST, KEY
from tests.famou.conftest import FILES, Desk


def test_pause_needs_running_and_resume_needs_paused(desk, cloud):
    experiment = desk.started("CREATED")
    assert "must be running" in desk.act("pause")["msg"]
    experiment.move("RUNNING")
    desk.poll()

    assert "must be paused" in desk.act("resume")["msg"]
    assert desk.act("pause")["backend_status"] == "PAUSING"
    assert "is pausing it" in desk.act("pause")["msg"]


def test_a_paused_run_says_when_the_cloud_will_cancel_it(desk):
    desk.started("PAUSED")

    assert "Famou cancels this experiment at" in desk.run["notices"][0]
    resumed = desk.act("resume")
    assert (resumed["state"], resumed["notices"]) == ("running", [])


def test_a_resume_whose_reply_was_lost_never_reaches_the_completed_experiment(desk, cloud):
    experiment = desk.started("PAUSED")
    cloud.fail("ContinueExperiment", DROP_REPLY)
    desk.act("resume")
    experiment.complete(finds=1)

    desk.work(later=True)

    assert (len(cloud.made("ContinueExperiment")), desk.run["state"]) == (1, "completed")


def test_the_clouds_refusal_comes_back_with_the_action(desk, cloud):
    desk.started()
    cloud.fail("PauseExperiment", "AccessDenied")

    refusal = desk.act("pause")

    assert refusal["error_type"] == "PERMISSION_ERROR"
    assert "refused, as the test asked" in refusal["msg"]


@pytest.mark.parametrize("name", ["cancel", "delete"])
def test_cancel_and_delete_need_a_yes(desk, name):
    experiment = desk.started()

    assert "question" in desk.act(name)
    assert experiment.status == "RUNNING"
    assert desk.act(name, confirm=True)["state"] == "cancelled"
    assert experiment.status == "CANCELLED"


def test_a_deleted_experiment_keeps_its_candidates_and_manifest(desk, cloud):
    desk.started("COMPLETED")
    cloud.fail("DeleteExperiment", DROP_REPLY)

    desk.act("delete", confirm=True)
    desk.work()

    assert (desk.run["backend_status"], desk.run["candidates"], desk.run["actions"]) == ("DELETED", 2, [])
    assert {file["path"] for file in desk.get(f"runs/{desk.id}/famou/manifest/")["files"]} == set(FILES)


def test_there_is_a_manifest_before_the_upload(desk):
    desk.launch()

    assert {file["path"] for file in desk.get(f"runs/{desk.id}/famou/manifest/")["files"]} == set(FILES)


@pytest.mark.parametrize("iterations", [9, 501])
def test_continue_takes_10_to_500_iterations(desk, iterations):
    desk.started("COMPLETED")

    assert desk.act("continue", iterations=iterations, confirm=True)["error_type"] == "INVALID_ARGUMENT"


def test_continue_is_priced_by_what_it_adds(desk, cloud):
    desk.started("COMPLETED")

    assert desk.act("continue", iterations=25)["preview"]["estimated_cost"] == 2500
    assert cloud.made("ContinueExperiment") == []


@pytest.mark.parametrize(
    ("fault", "finishes_meanwhile"),
    [(None, True), (DROP_REPLY, False), (DROP_REPLY, True), (DROP_REQUEST, True), (429, False), (502, False)],
)
def test_it_continues_once_whatever_is_lost_or_clicked_twice(desk, cloud, fault, finishes_meanwhile):
    experiment = desk.started("COMPLETED")
    cloud.fail("ContinueExperiment", fault)
    seal = desk.act("continue", iterations=10)["seal"]

    for later in (False, False, True, True):
        desk.act("continue", iterations=10, confirm=seal)
        if finishes_meanwhile:
            experiment.complete(finds=1)
        desk.poll()
        desk.work(later)

    assert experiment.max_iterations == 20
    assert desk.run["state"] == ("completed" if finishes_meanwhile else "running")


def test_a_continuation_is_followed_though_the_status_moves_after_the_budget(desk, cloud):
    experiment = desk.started("COMPLETED")
    cloud.ContinueExperiment = lambda body: experiment.extend(body["iterations"])
    desk.act("continue", iterations=10, confirm=True)
    desk.poll()

    experiment.move("RUNNING")
    desk.work()

    assert (desk.run["state"], experiment.max_iterations) == ("running", 20)


def test_a_refused_continue_leaves_the_run_completed(desk, cloud):
    desk.started("COMPLETED")
    cloud.fail("ContinueExperiment", "StartExperimentExpNumOverLimit")

    assert desk.act("continue", iterations=10, confirm=True)["error_type"] == "API_ERROR"
    assert desk.run["state"] == "completed"


def test_a_teammate_can_stop_but_not_spend_a_private_key(desk, owner, team, cloud):
    desk.started("PAUSED", base_url=cloud.url, api_key=KEY)
    teammate = Desk(owner, team, cloud)
    teammate.id = desk.id

    assert teammate.act("resume")["error_type"] == "PERMISSION_ERROR"
    assert teammate.act("update", max_iterations=20, confirm=True)["error_type"] == "PERMISSION_ERROR"
    assert teammate.act("cancel", confirm=True)["state"] == "cancelled"


def test_an_update_previews_changes_ignored_changes_and_cost(desk, cloud):
    desk.started()
    edited = FILES["config.yaml"].replace("10", "30") + "timeouts: {heartbeat_wait_hours: 5}\n"

    preview = desk.act("update", config=edited, prompt="New.\n", hashes={"init.py": "0"}, dry_run=True)

    assert preview["changes"] == ["max_iterations: 10 to 30", "prompt.md: new text"]
    assert preview["ignored"] == ["timeouts.heartbeat_wait_hours: 48 to 5", "init.py: edited"]
    assert (preview["estimated_cost"], cloud.made("UpdateFile")) == (2000, [])


def test_an_update_changes_prompt_and_budget_but_never_the_timeouts(desk, cloud):
    experiment = desk.started("PAUSED")
    edited = FILES["config.yaml"].replace("10", "30") + "timeouts: {heartbeat_wait_hours: 5}\n"

    desk.act("update", max_iterations=10, config=edited, prompt="New.\n", confirm=True)

    package = cloud.packages[experiment.file_id]
    assert (experiment.max_iterations, package["prompt.md"]) == (30, b"New.\n")
    assert "timeouts" not in yaml.safe_load(package["config.yaml"])


def test_the_budget_cannot_fall(desk):
    desk.started()

    assert "can only rise" in desk.act("update", max_iterations=9, confirm=True)["msg"]


def test_an_update_whose_reply_was_lost_is_enabled_once(desk, cloud):
    desk.started()
    cloud.fail("UpdateExperiment", None, None, DROP_REPLY)

    desk.act("update", max_iterations=20, confirm=True)
    desk.work(later=True)

    steps = [call.body["subAction"] for call in cloud.made("UpdateExperiment")]
    assert (steps.count("enableConfig"), desk.run["notices"]) == (1, [])


def test_an_update_that_famou_is_still_checking_holds_up_no_pause_or_resume(desk, cloud):
    experiment = desk.started()
    cloud.extras["UpdateExperiment"] = {"status": "RUNNING"}
    desk.act("update", max_iterations=20, confirm=True)

    assert desk.act("pause")["backend_status"] == "PAUSING"
    desk.work()
    experiment.move("PAUSED")
    desk.poll()
    assert desk.act("resume")["state"] == "running"
    cloud.extras.clear()
    desk.work()
    assert experiment.max_iterations == 20


def test_an_update_that_famou_gives_no_price_for_is_an_error(desk, cloud):
    experiment, price = desk.started(), cloud.withholding_fee
    cloud.withholding_fee = lambda body: {} if "expId" in body else price(body)

    assert "estimatedCost" in desk.act("update", max_iterations=20, confirm=True)["msg"]
    assert (experiment.max_iterations, desk.run["notices"]) == (10, [])


def test_an_update_that_turns_out_dearer_needs_a_new_yes(desk, cloud):
    experiment = desk.started()
    cloud.extras["withholding_fee"] = {"estimatedCost": 1500}  # so the estimates differ by 0

    assert "now asks 1,500" in desk.act("update", max_iterations=20, confirm=True)["msg"]
    assert experiment.max_iterations == 10
    desk.act("update", max_iterations=20, confirm=desk.act("update", max_iterations=20)["seal"])
    assert experiment.max_iterations == 20


def test_an_adopted_experiment_is_updated_from_its_own_config(desk, cloud):
    experiment = cloud.start_elsewhere("old", FILES["config.yaml"])
    desk.id = desk.post("famou/adopt/", exp_id=experiment.id)["id"]

    assert "started elsewhere" in desk.act("update", max_iterations=20, confirm=True)["msg"]
    desk.act("update", max_iterations=20, config=FILES["config.yaml"], confirm=True)
    assert experiment.max_iterations == 20
