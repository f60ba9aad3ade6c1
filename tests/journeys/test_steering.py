"""Edits, caps, steering, forks and groups, on real workers."""

import re

import pytest

from tests.factories import write_experiment
from tests.fakes.model_replies import NumberChanger
from tests.live import eventually

LONG = ("--max-candidates", 100_000, "--no-wait")


@pytest.fixture
def launch(portal, model_server, tmp_path):
    def launch(*arguments, command="run", model="stub", options="", **experiment):
        """With no repeats, which tests/trust has, as each would cost a new interpreter."""
        folder = write_experiment(tmp_path / tmp_path.name, options=f"repeats: 0, {options}", **experiment)
        variables = {"OPENAI_API_KEY": model_server.key, "OPENAI_BASE_URL": model_server.url}
        return portal.ask(command, folder, "--model", model, *arguments, **variables)

    return launch


def last_prompt(model_server):
    return "\n".join(
        message["content"] for request in model_server.requests[-1:] for message in request["messages"]
    )


def test_failures_are_tried_again_with_their_reasons_and_restyled_programs_are_not_scored(
    portal, model_server, launch
):
    replies = iter(
        [
            "<<<<<<< SEARCH\nY = 1\n=======\nY = 2\n>>>>>>> REPLACE",
            "```python\nX = 1 / 0\n```",
            "```python\nX=1.5  # as it was\n```",
            "```python\nX = missing\n```",
            "```python\nX = missing\n```",
            "```python\nX = 1/0  # again\n```",
            "```python\nX = 50 + 50\n```",
        ]
    )
    model_server.reply = lambda body: next(replies)

    run = launch("--max-candidates", 7, "--concurrency", 1, options="edits: [rewrite], repairs: 5", islands=1)

    _, failed, broken, restyled, still, same, again, mended = portal.candidates(run)
    prompts = [request["messages"][-1]["content"] for request in model_server.requests]
    assert "is not in the program" in failed["error"]
    assert failed["error"] in prompts[1]
    assert "ZeroDivisionError" in prompts[2]
    assert (restyled["edit"], restyled["parents"], restyled["repeat_of"]) == ("repair", [broken["number"]], 0)
    assert "NameError" in still["error"]
    assert ("changes nothing" in same["error"], same["score"]) == (True, None)
    assert (again["repeat_of"], mended["score"], run["best_number"]) == (broken["number"], 0, 7)


def test_several_files_evolve_together(portal, launch, tmp_path):
    (tmp_path / tmp_path.name).mkdir()
    (tmp_path / tmp_path.name / "offset.py").write_text("OFFSET = 2.5\n")

    run = launch(
        "--max-candidates",
        30,
        model="tuner",
        seed="from offset import OFFSET as X\n",
        options="also_evolve: [offset.py]",
    )

    best = portal.get(f"runs/{run['id']}/candidates/{run['best_number']}/")
    assert run["best_score"] == -abs(float(best["files"]["offset.py"].split("=")[1]) - 100) > -97.5


def test_a_cap_on_cost_stops_a_run_until_it_is_raised(portal, launch):
    run = launch(
        "--max-candidates", 500, "--max-cost", 0.5, "--price", "stub=100,1000", options="max_tokens: 100"
    )

    assert (run["state"], run["backend_status"], run["unpriced_calls"]) == ("completed", "cost cap", 0)
    assert 0.2 < run["cost"] <= 0.5
    assert "Raise or lift max_cost" in portal.refusal("continue", run["id"])["msg"]
    portal.ask("continue", run["id"], "--max-cost", 0.8)
    assert 0.5 < portal.ended(run)["cost"] <= 0.8
    assert any(month["cost"] > 0.5 for team in portal.ask("spending") for month in team["months"])


@pytest.mark.parametrize(
    ("cap", "status"),
    [
        (("--target-score", -90), "target reached"),
        (("--patience", 3), "no progress"),
        (("--max-seconds", 0.5), "time cap"),
    ],
)
def test_a_run_stops_at_its_target_its_patience_or_its_time(launch, cap, status):
    run = launch("--max-candidates", 100_000, *cap, model="tuner")

    assert (run["state"], run["backend_status"]) == ("completed", status)


def test_a_failing_model_rests_while_the_others_finish_the_run(portal, launch):
    run = launch("--model", "retired", "--model", "tuner", "--max-candidates", 40)

    assert {candidate["origin"] for candidate in portal.candidates(run)} == {"seed", "stub", "tuner"}
    assert any("retired rests" in event["message"] for event in portal.ask("logs", run["id"]))


def test_a_running_search_is_steered(portal, model_server, launch, tmp_path):
    model_server.delay, model_server.reply = 0.05, NumberChanger()
    run = launch(*LONG, "--concurrency", 2)
    (tmp_path / "prompt.md").write_bytes("\ufeff让 X 接近 100。\r\n".encode())
    (tmp_path / "mine.py").write_text("X = 99.25\nMINE = True\n")

    assert "+让 X" in portal.ask("prompt", run["id"], tmp_path / "prompt.md", "--dry-run")["changes"]
    portal.ask("prompt", run["id"], tmp_path / "prompt.md", "--yes")
    portal.ask("hint", run["id"], "Think big.")
    portal.ask("inject", run["id"], tmp_path / "mine.py")
    eventually(lambda: re.match(r"让 X 接近 100。\n.*Think big.*MINE", last_prompt(model_server), re.DOTALL))

    [mine] = [each for each in portal.candidates(run) if each["origin"].startswith("by hand")]
    eventually(lambda: any(mine["number"] in each["parents"] for each in portal.candidates(run)))
    assert "only seed" in portal.refusal("ban", run["id"], 0, "--yes")["msg"]
    portal.ask("ban", run["id"], mine["number"], "--yes")
    eventually(lambda: "MINE" not in last_prompt(model_server))

    wanted = portal.get(f"runs/{run['id']}/")["candidates"] + 10
    portal.ask("budget", run["id"], "--max-candidates", wanted, "--yes")
    run = portal.ended(run)
    family = {mine["number"]}
    for each in portal.candidates(run):
        family |= {each["number"]} if family & set(each["parents"]) else set()
    assert (run["state"], run["candidates"] > wanted) == ("completed", True)
    assert {each["flag"] for each in portal.candidates(run) if each["number"] in family} == {"banned"}
    assert run["best_number"] not in family


def test_a_fork_starts_from_candidates_of_other_runs(portal, launch):
    first = launch("--max-candidates", 20, model="tuner")

    fork = launch("--max-candidates", 1, "--start-from", f"{first['id']}, {first['id']}:0", model="tuner")
    text = portal.ask(
        "search", "--example", "pi", "--models", "tuner", "--start-from", first["id"], "--dry-run"
    )

    assert [each["score"] for each in portal.candidates(fork)[:2]] == [first["best_score"], -98.5]
    assert f"candidate 0 of run {first['id']}" in fork["facts"]["Forked from"]
    assert text["evaluator_jobs"] == text["model_calls"] + 1


def test_a_group_shows_the_spread_of_each_model(portal, launch):
    group = launch("--model", "tuner", "--seeds", 3, "--max-candidates", 6, "--yes", command="group")

    assert [(each["model"], each["completed"]) for each in group["models"]] == [("stub", 3), ("tuner", 3)]
    for each in group["models"]:
        assert [each["lowest"], each["median"], each["highest"]] == sorted(
            run["best_score"] for run in each["runs"]
        )


def test_steering_forking_and_groups_in_the_pages(portal, model_server, launch, page):
    model_server.delay = 0.2
    run = launch(*LONG)
    page.goto(f"/runs/{run['id']}/steer/")
    page.get_by_role("link", name="Change the budget").click()
    page.get_by_label("Candidates").fill("12")
    page.get_by_role("button", name="Preview").click()
    assert "100,000 → 12" in page.inner_text("#preview")
    page.get_by_role("button", name="Confirm").click()
    run = portal.ended(run)

    page.goto(f"/runs/{run['id']}/candidates/{run['best_number']}/")
    page.get_by_role("link", name="Fork…").click()
    page.get_by_role("button", name="Next").click()
    page.get_by_label("Model", exact=True).select_option(":tuner")
    page.get_by_role("button", name="Launch").click()
    page.get_by_text(f"candidate {run['best_number']} of run {run['id']}").wait_for()

    page.get_by_role("link", name="version 1").click()
    page.get_by_role("link", name="Launch a group").click()
    page.get_by_label("Models").fill("tuner")
    page.get_by_role("button", name="Preview").click()
    page.get_by_role("button", name="Confirm").click()
    page.get_by_text("3 of 3").wait_for()


def test_a_seed_reproduces_a_models_prompts_with_their_errors(model_server, launch):
    def prompts():
        changer, start = NumberChanger(), len(model_server.requests)
        broken = iter([None, "```python\nX = 1 / 0\n```", None, "No idea.", "```python\nX = (\n```"])
        model_server.reply = lambda body: next(broken, None) or changer(body)
        launch("--seed", 5, "--concurrency", 1, "--max-candidates", 12)
        return [request["messages"] for request in model_server.requests[start:]]

    assert prompts() == prompts()
