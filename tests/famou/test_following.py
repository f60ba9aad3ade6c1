from datetime import timedelta

import pytest
from django.utils import timezone

from experiments.famou import accounts, following
from experiments.famou.models import CloudExperiment
from tests.fakes.famou import DROP_REPLY, KEY, Famou


def seconds_until_next_poll():
    return (CloudExperiment.objects.get().due_at - timezone.now()).total_seconds()


def test_status_iterations_progress_and_stage_are_shown_apart(desk):
    desk.started().found("x = 2\n", 0.5)
    desk.poll()

    shown = desk.get(f"runs/{desk.id}/famou/")
    names = ("status", "iteration", "max_iterations", "progress", "stage", "stage_status", "message")
    assert [shown[name] for name in names] == ["RUNNING", 1, 10, 0.1, "EVOLVE", "RUNNING", "1 solutions"]
    assert desk.run["headline"] == "Iteration 1 of 10"


def test_failed_online_validation_shows_its_details(desk):
    experiment = desk.started("CREATED")
    experiment.status, experiment.invalid_because = "FAILED", "No module named scipy"
    desk.poll()

    assert desk.run["error"] == "Online validation failed: No module named scipy"


@pytest.mark.parametrize("fault", [401, 429, 503, DROP_REPLY])
def test_an_outage_is_out_of_touch_with_back_off_and_not_a_failure(desk, cloud, fault):
    desk.started()
    cloud.fail("GetExperiment", *[fault] * 3)
    for _ in range(3):
        desk.poll()

    assert desk.run["state"] == "running"
    assert "Out of touch" in desk.run["notices"][0]
    assert seconds_until_next_poll() > 60
    assert KEY not in desk.log
    desk.poll()
    assert desk.run["notices"] == []
    assert seconds_until_next_poll() < 33


def test_an_unknown_status_is_kept_and_polling_goes_on(desk):
    experiment = desk.started("MIGRATING")
    assert (desk.run["state"], desk.run["backend_status"]) == ("unknown", "MIGRATING")

    experiment.move("RUNNING")
    desk.poll()

    assert desk.run["state"] == "running"


def test_a_poll_that_finds_nothing_new_is_one_call_and_no_revision(desk, cloud):
    desk.started()
    revision, calls = desk.run["revision"], len(cloud.calls)

    desk.poll()

    assert (desk.run["revision"], len(cloud.calls)) == (revision, calls + 1)


def test_leaderboard_rows_become_candidates_once_and_rank_1_is_the_best(desk):
    experiment = desk.started()
    for code, score in [("a = 1\n", 0.2), ("b = 1\n", 0.9), ("c = 1\n", 0.5)]:
        experiment.found(code, score)
        desk.poll()

    [best] = desk.get(f"runs/{desk.id}/results/")
    assert (desk.run["candidates"], best["score"], list(best["files"].values())) == (3, 0.9, ["b = 1\n"])


def test_polling_ends_only_once_the_last_leaderboard_is_in(desk, cloud):
    desk.started().complete()
    cloud.fail("GetExcellentSolution", 503)

    desk.poll()
    desk.poll()

    assert (desk.run["state"], desk.run["candidates"]) == ("completed", 10)
    assert CloudExperiment.objects.get().due_at is None


def test_a_row_without_a_score_is_never_the_best_and_missing_code_comes_later(desk):
    experiment = desk.started()
    experiment.found("a = 1\n", -2)
    experiment.found("b = 1\n", -1)
    url, experiment.solutions[1]["url"] = experiment.solutions[1]["url"], ""
    rows = experiment.leaderboard
    experiment.leaderboard = lambda: [*rows(), {"rank": 9, "nodeId": 9}]
    desk.poll()

    experiment.solutions[1]["url"] = url
    desk.act("refresh")

    assert (desk.run["candidates"], desk.run["best_score"]) == (3, -1)
    assert list(desk.get(f"runs/{desk.id}/results/")[0]["files"].values()) == ["b = 1\n"]


def test_a_late_reply_does_not_undo_a_newer_one(desk):
    desk.started()
    stale = following.experiments().get()
    stale.run.backend_status = "CREATED"
    sighting = following.look(accounts.cloud_of(stale), stale)
    desk.act("cancel", confirm=True)

    following.record(stale, sighting)

    assert desk.run["state"] == "cancelled"


def test_the_key_is_offered_for_a_file_to_the_connections_own_host_only(desk, cloud):
    experiment = desk.started()
    experiment.found("own = 1\n", 0.1)
    with Famou() as other:
        cloud.files_need_key = other.files_need_key = True
        cloud.files_url = other.url
        experiment.found("foreign = 1\n", 0.2)
        desk.poll()

    assert [key for _, key in cloud.downloads] == [None, KEY]
    assert [key for _, key in other.downloads] == [None]


def test_a_warning_from_the_cloud_is_passed_on_once(desk, cloud):
    cloud.extras["GetExperiment"] = {"warnings": ["quota is nearly used"]}
    desk.started()
    desk.poll()

    assert desk.log.count("quota is nearly used") == 1


@pytest.mark.parametrize(
    ("action", "what"),
    [("GetFile", "manifest"), ("GetReport", "report"), ("GetExcellentSolution", "leaderboard")],
)
def test_a_warning_that_comes_with_a_reading_is_logged(desk, cloud, monkeypatch, action, what):
    desk.started("COMPLETED").report_url = cloud.publish(b"report")
    monkeypatch.setattr(cloud, "GetExcellentSolution", lambda body: {})
    cloud.extras[action] = {"warnings": ["it expires tomorrow"]}

    desk.client.get(f"/api/v1/runs/{desk.id}/famou/{what}/")

    assert "it expires tomorrow" in desk.log


def test_experiments_started_elsewhere_are_listed_by_status_and_adopted_once(desk, cloud):
    cloud.start_elsewhere("going")
    done = cloud.start_elsewhere("done")
    done.complete()

    first, second = (desk.post("famou/adopt/", exp_id=done.id) for _ in range(2))
    [row] = desk.post("famou/experiments/", status="completed")["results"]

    assert (first["state"], first["candidates"]) == ("completed", 10)
    assert first["id"] == second["id"] == row["run"]


def test_adopting_again_replaces_only_a_connection_that_no_longer_works(desk, cloud, connection):
    again = {"exp_id": desk.started().id, "base_url": cloud.url, "api_key": KEY}
    desk.post("famou/adopt/", **again)
    assert CloudExperiment.objects.get().connection == connection

    connection.delete()
    desk.poll()

    assert "was deleted" in desk.run["notices"][0]
    assert desk.post("famou/adopt/", **again)["notices"] == []


def test_of_scores_that_round_alike_rank_1_is_famous_first(desk):
    experiment = desk.started()
    for code, score in [("a = 1\n", 2.631), ("b = 1\n", 2.634), ("c = 1\n", 2.632)]:
        experiment.found(code, score)
        desk.poll()

    results = desk.get(f"runs/{desk.id}/results/", top=3)

    assert [text[0] for result in results for text in result["files"].values()] == ["b", "c", "a"]
    assert desk.run["best_number"] == 1


def test_a_leaderboard_that_is_one_object_is_read_as_the_sdk_reads_it(desk, cloud):
    cloud.GetExcellentSolution = lambda body: {}
    experiment = desk.started()
    assert desk.run["notices"] == []

    cloud.GetExcellentSolution = lambda body: {"url": cloud.publish("x = 2\n"), "bestCombinedScore": 0.5}
    experiment.move("COMPLETED")
    desk.poll()

    assert (desk.run["best_score"], desk.run["notices"]) == (0.5, [])


def test_a_run_that_waits_for_its_report_says_so(desk, cloud):
    cloud.extras["GetExperiment"] = {"progress": [{"stage": "EVOLVE", "status": "COMPLETED"}]}
    desk.started()

    assert "generate the report" in desk.run["notices"][0]


def test_a_run_that_no_worker_polls_says_so(desk):
    desk.started()
    CloudExperiment.objects.update(due_at=timezone.now() - timedelta(hours=1))

    assert "No worker has asked Famou" in desk.run["notices"][0]


def test_the_leaderboard_downloads_no_code(desk, cloud):
    experiment = desk.started()
    experiment.found("a = 1\n", 0.2)
    experiment.found("b = 1\n", 0.7)

    rows = desk.get(f"runs/{desk.id}/famou/leaderboard/")["results"]

    assert ([(row["rank"], row["score"]) for row in rows], cloud.downloads) == ([(1, 0.7), (2, 0.2)], [])


@pytest.mark.parametrize(("media_type", "suffix"), [("application/pdf", "pdf"), ("text/html", "html")])
def test_the_report_is_named_for_its_format(desk, cloud, media_type, suffix):
    desk.started("COMPLETED").report_url = cloud.publish(b"report", media_type)

    response = desk.client.get(f"/api/v1/runs/{desk.id}/famou/report/")

    assert (response.filename, response.getvalue()) == (f"run{desk.id}_report.{suffix}", b"report")


def test_the_account_is_shown_as_given(desk, connection):
    account = desk.post("famou/account/")
    page = desk.client.get("/famou/", follow=True).text

    assert [(c["remain"], c["expire_at"]) for c in account["credits"]] == [
        (100_000, "2099-01-31"),
        (0, "2099-03-01T08:00:00Z"),
    ]
    assert all(text in page for text in ("Ada", "新手礼包", "2099-03-01T08:00:00Z", account["recharge_url"]))


def test_the_account_is_read_in_each_spelling_that_the_sdk_accepts(desk, cloud):
    package = {"name": "Extra", "remaining": 7, "expires": "2099-02-01"}
    cloud.extras["account_info"] = {"creditsBreakdown": {"package": [package]}}

    [row] = desk.post("famou/account/")["credits"]

    assert (row["plan_name"], row["remain"], row["expire_at"]) == ("Extra", 7, "2099-02-01")
