"""Text searches on a running portal, through the command, the API and a browser."""

import itertools
import json
from pathlib import Path

import pytest

from runs.ingest.pipeline import import_folder
from tests.ideasearch.conftest import files_in
from tests.live import eventually

TEXTS = ("--prologue", "Count.", "--epilogue", "One number.", "--initial_ideas", "1\n---\n2")
EVALUATOR = """
def evaluate(idea):
    while idea == "hang":
        pass
    return {"score": -abs(int(idea) - 50), "info": f"it was {idea.strip()}"}
"""


@pytest.mark.parametrize("example", ["pi", "symbolic_regression"])
def test_an_example_improves_with_no_key(portal, example):
    run = portal.ended(
        portal.post("searches/", example=example, models=["tuner"], seed=1, concurrency=1, cycles=1)
    )

    assert (run["state"], run["candidates"]) == ("completed", 33)
    assert run["best_score"] > max(seed["score"] for seed in portal.candidates(run)[:3])


def test_a_search_with_a_keys_file_ends_in_a_database_that_imports_again(
    portal, model_server, tmp_path, team, member
):
    replies = itertools.chain(["hang", "words", "49\n", "49\n"], map(str, itertools.count(10)))
    model_server.reply, model_server.models = lambda body: next(replies), ["x", "y"]
    entry = {"api_key": model_server.key, "base_url": model_server.url}
    keys = {"X": [entry | {"model": "x"}], "Y": [entry | {"model": "y"}], "Unused": "unfinished"}
    (tmp_path / "keys.json").write_text(json.dumps(keys), "utf-8-sig")
    (tmp_path / "score.py").write_text(EVALUATOR)

    run = portal.ask(
        *("search", *TEXTS, "--evaluator", tmp_path / "score.py", "--api_keys", tmp_path / "keys.json"),
        *("--models", "X", "--models", "Y", "--model_temperatures", "[0.5, 1.5]", "--preset", "2x2x3"),
        *("--timeout", 2, "--seed", 1, "--output", tmp_path),
    )

    ideas = portal.candidates(run)
    assert (run["state"], run["candidates"], run["valid_count"], run["best_score"]) == (
        "completed",
        14,
        12,
        -1,
    )
    assert sum(idea["repeat_of"] is not None for idea in ideas) == 1
    assert run["prompt_tokens"] > 0
    assert {(body["model"], body["temperature"]) for body in model_server.requests} == {
        ("x", 0.5),
        ("y", 1.5),
    }
    assert "Score：-48.0\nInfo：it was 2\n" in model_server.requests[0]["messages"][-1]["content"]
    assert model_server.key not in json.dumps(portal.get(f"searches/{run['id']}/"))

    [again] = import_folder(tmp_path / "database", team=team, actor=member)
    assert list(
        again.candidates.order_by("number").values_list("score", "origin", "generation", "island")
    ) == [
        (
            idea["score"],
            idea["origin"],
            idea["generation"],
            None if idea["island"] is None else idea["island"] + 1,
        )
        for idea in ideas
        if idea["valid"]
    ]
    assert [content[:4] for content in files_in(tmp_path / "database/pic").values()] == [b"\x89PNG"] * 2


def test_a_paused_search_resumes_and_continues_with_the_texts_it_had(portal, model_server):
    numbers = itertools.count(3)
    model_server.reply, model_server.delay = lambda body: str(next(numbers) % 9), 3600
    where = {"base_url": model_server.url, "api_key": model_server.key}
    run = portal.post("searches/", example="pi", models="stub", islands=2, cycles=1, interactions=2, **where)
    assert portal.post(f"runs/{run['id']}/actions/pause/")["state"] == "paused"
    model_server.delay = 0

    assert portal.ended(portal.post(f"runs/{run['id']}/actions/resume/"))["candidates"] == 7
    assert portal.ended(portal.post(f"runs/{run['id']}/actions/continue/", iterations=6))["candidates"] == 19
    assert all("Content: \n\n" not in body["messages"][-1]["content"] for body in model_server.requests)


def test_a_search_in_which_every_evaluation_failed_is_a_failure(portal):
    evaluator = "def evaluate(idea):\n    return {'1.5': 1}[idea]"
    run = portal.post(
        "searches/",
        example="pi",
        models="tuner",
        initial_ideas="1.5",
        evaluator=evaluator,
        islands=1,
        cycles=1,
        interactions=2,
        seed=1,
    )

    assert "No proposal was valid" in portal.ended(run)["error"]


def test_output_does_not_hide_why_a_search_with_no_database_failed(portal, tmp_path):
    (tmp_path / "score.py").write_text("def evaluate(idea):\n    return {'score': 0, 'error_info': 'No.'}")
    flags = [
        "search",
        "--example",
        "pi",
        "--models",
        "tuner",
        "--islands",
        "1",
        "--cycles",
        "1",
        "--interactions",
        "1",
    ]

    refusal = portal.refusal(*flags, "--evaluator", tmp_path / "score.py", "--output", tmp_path)

    assert "No proposal was valid" in refusal["msg"]


def test_a_magnus_search_writes_the_original_directory_and_seeds_a_round_on_the_fleet(
    portal, station, succeed, pi, tmp_path
):
    station.on_launch = succeed
    variables = {"MAGNUS_ADDRESS": station.url, "MAGNUS_TOKEN": station.token}
    variables |= {"OPENAI_BASE_URL": f"{station.url}/v1", "OPENAI_API_KEY": "a-model-key"}

    flags = ["search", "--backend", "magnus", "--models", "stub", "--evaluator_blueprint_id", "pi-eval"]
    run = portal.ask(*flags, *TEXTS, "--output", tmp_path, **variables)

    assert (run["state"], run["candidates"], len(station.searches)) == ("completed", 38, 1)
    assert files_in(tmp_path / "database") == files_in(pi / "database")

    evaluator = Path(__file__).parents[2] / "ideasearch/examples/pi/evaluator.py"
    flags = f"search --from-run {run['id']} --top 2 --backend fleet --models tuner --preset 2x2x3".split()
    later = portal.ask(*flags, "--evaluator", evaluator)
    assert later["best_score"] >= run["best_score"]
    assert [each["backend"] for each in portal.get(f"searches/{run['id']}/chain/")["rounds"]] == [
        "magnus",
        "fleet",
    ]


def test_the_form_shows_the_cost_launches_and_leads_to_a_next_round(portal, page):
    page.goto("/searches/new/?example=pi")
    page.click("text=5 × 10 × 20")
    page.wait_for_selector("#cost >> text=1,000 model calls and 1,003 evaluator jobs")
    assert page.is_visible("#confirm")
    page.click("text=2 × 2 × 3")
    page.wait_for_selector("#cost >> text=12 model calls")
    page.click("#search button.primary")
    page.wait_for_selector("#state >> text=Completed")

    page.click("nav.sk-tabs >> text=Search")
    page.wait_for_selector("[data-series=model-weights]")
    page.click("nav.sk-tabs >> text=Chain")
    page.click("text=Next round")
    page.fill("[name=prologue]", "Try harder.")
    page.click("#search button.primary")
    page.wait_for_selector("#state >> text=Completed")
    page.click("nav.sk-tabs >> text=Chain")

    lines = "window.Chart?.getChart(document.querySelector('[data-series]'))?.data.datasets.length"
    assert page.wait_for_function(lines).json_value() == 2
    assert eventually(lambda: portal.get("searches/")["results"][0])["name"] == "Closeness to π, round 2"


def test_an_ingested_database_comes_back_as_it_was(portal, pi, tmp_path):
    [run] = portal.ask("ingest", pi)

    saved = portal.ask("search", "database", run["id"], "--output", tmp_path)

    assert (run["backend"], run["candidates"], run["best_score"]) == ("ideasearch", 38, 99.99997332358818)
    assert files_in(Path(saved["path"])) == files_in(pi / "database")
