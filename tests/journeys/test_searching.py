"""Whole searches through the command line, on a real portal with real workers."""

import contextlib
import itertools
import json
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from tests.factories import write_experiment
from tests.live import eventually

BETTER_PROGRAMS = {
    "minimal": "def place_points(count):\n    return [(i % 3 / 2, i // 3 / 2) for i in range(count)]",
    "delivery_route": "def plan_route(stops):\n    return [0, 4, 6, 1, 9, 3, 8, 5, 7, 2]",
    "hybrid_shifts": """
def assign(minutes, machines):
    loads, plan = [0] * machines, []
    for job in minutes:
        plan.append(loads.index(min(loads)))
        loads[plan[-1]] += job
    return plan""",
}


@pytest.fixture
def folder(tmp_path):
    return write_experiment(tmp_path / tmp_path.name)


def with_model(server, *arguments):
    return ("run", *arguments, "--model", "stub", "--base-url", server.url)


def search(portal, server, *arguments):
    return portal.ask(*with_model(server, *arguments), OPENAI_API_KEY=server.key)


@pytest.mark.parametrize(
    ("name", "recorded"), [("minimal", 0.202031), ("delivery_route", 1.756916), ("hybrid_shifts", 0.612179)]
)
def test_each_famou_sample_scores_as_recorded_and_improves(portal, model_server, shared, name, recorded):
    sample = shared / "samples" / "famou" / name
    model_server.reply = lambda body: f"```python\n{BETTER_PROGRAMS[name]}\n```"

    assert portal.ask("evaluate", sample)["score"] == recorded
    run = search(portal, model_server, sample, "--max-candidates", 6)

    assert (run["state"], run["candidates"]) == ("completed", 7)
    assert run["best_score"] > recorded
    assert sum(candidate["repeat_of"] is None for candidate in portal.candidates(run)) == 2


def test_a_search_is_recorded_whole_and_its_winner_downloads_without_replacing_a_file(
    portal, model_server, folder
):
    run = search(portal, model_server, folder, "--name", "负分", "--max-candidates", 40)

    seed, *proposals = portal.candidates(run)
    assert seed["score"] == -98.5 < run["best_score"] == max(c["score"] for c in proposals)
    assert sorted(c["island"] for c in proposals) == [0] * 20 + [1] * 20
    assert run["call_count"] == len(model_server.requests) == 40
    assert run["prompt_tokens"] > run["completion_tokens"] > 0
    assert '{"distance": 98.5}' in model_server.requests[0]["messages"][1]["content"]
    shown = portal.command("show", run["id"], run["best_number"]).stdout
    assert all(part in shown for part in ("+X = ", "== Prompt", "== Reply", "saw "))
    assert "负分" in portal.command("list").stdout

    [first], [second] = (portal.ask("results", run["id"], "--output", folder.parent / "out") for _ in "12")
    assert first["paths"] != second["paths"]
    assert portal.ask("evaluate", folder, "--program", first["paths"][0])["score"] == run["best_score"]
    stored = b"".join(
        path.read_bytes() for path in portal.folder.rglob("*") if path.is_file() and "cache" not in path.parts
    )
    assert model_server.key.encode() not in stored


def test_broken_proposals_are_kept_with_their_reasons_and_harm_no_other(portal, model_server, tmp_path):
    programs = [
        "while True: pass",
        "import os; os._exit(3)",
        "X = float('nan')",
        "X = 1 / 0",
        "X = 'a\x00'",
        "X = 99",
    ]
    replies = itertools.chain(["No code today."], (f"```\n{text}\n```" for text in programs))
    model_server.reply = lambda body: next(replies)
    folder = write_experiment(tmp_path / "broken", options="timeout_seconds: 4, edits: [rewrite]")

    run = search(portal, model_server, folder, "--max-candidates", 7, "--concurrency", 1)

    _, *failures, last = portal.candidates(run)
    reasons = ["no complete fenced", "4 s", "3", "combined_score", "ZeroDivisionError", "TypeError"]
    for candidate, reason in zip(failures, reasons, strict=True):
        assert (candidate["valid"], candidate["score"]) == (False, None)
        assert reason in candidate["error"]
    assert last["score"] == run["best_score"] == -1
    assert "ZeroDivisionError" in model_server.requests[-1]["messages"][1]["content"]


def test_a_seed_that_cannot_be_evaluated_stops_the_launch_before_any_call(portal, model_server, tmp_path):
    folder = write_experiment(tmp_path / "unevaluable", evaluator="import no_such_module")

    refusal = portal.refusal(*with_model(model_server, folder), OPENAI_API_KEY=model_server.key)

    assert refusal["error_type"] == "INVALID_ARGUMENT"
    assert "no_such_module" in refusal["msg"]
    assert model_server.requests == []


def test_a_seed_that_runs_but_is_invalid_only_warns(portal, tmp_path):
    evaluator = "def evaluate(path): return {'combined_score': 9, 'validity': 0, 'error_info': 'too small'}"
    folder = write_experiment(tmp_path / "invalid", evaluator=evaluator)

    done = portal.command("run", folder, "--model", "tuner", "--json")

    run = json.loads(done.stdout)["data"]
    assert (run["state"], run["candidates"], run["best_score"]) == ("completed", 11, None)
    assert "The seed runs but is invalid: too small" in done.stderr
    assert "too small" in portal.refusal("evaluate", folder)["msg"]


def test_a_wrong_key_fails_the_run_with_the_providers_message(portal, model_server, folder):
    refusal = portal.refusal(*with_model(model_server, folder), OPENAI_API_KEY="sk-a-wrong-key")

    assert refusal["error_type"] == "AUTH_ERROR"
    assert "Incorrect API key provided: [key]" in refusal["msg"]
    assert portal.get(f"runs/{refusal['run']}/")["state"] == "failed"

    run = portal.ask("replace-key", refusal["run"], OPENAI_API_KEY=model_server.key)

    assert portal.ended(run)["state"] == "completed"
    assert model_server.key not in str(portal.get("audit/"))


def test_withdrawing_an_address_stops_a_run_that_is_calling_it(portal, model_server, folder):
    model_server.delay = 0.2
    run = search(portal, model_server, folder, "--max-candidates", 100_000, "--no-wait")
    [approved] = [row for row in portal.get("addresses/")["results"] if row["address"] == model_server.url]

    portal.api.delete(f"addresses/{approved['id']}/")

    assert "not approved" in portal.ended(run)["error"]


@pytest.mark.parametrize("budget", [5, 5000])
def test_a_model_that_never_gives_a_program_is_no_success_and_spends_little(
    portal, model_server, folder, budget
):
    model_server.reply = lambda body: ""

    refusal = portal.refusal(
        *with_model(model_server, folder, "--max-candidates", budget), OPENAI_API_KEY=model_server.key
    )

    assert "usable" in refusal["msg"]
    assert len(model_server.requests) < 40


def test_with_no_model_it_asks_and_never_falls_back_to_the_tuner(portal, folder):
    assert "--model" in portal.refusal("run", folder)["msg"]


def test_pause_resume_cancel_and_continue(portal, model_server, folder):
    model_server.delay = 0.05
    run = search(portal, model_server, folder, "--max-candidates", 100_000, "--concurrency", 2, "--no-wait")
    portal.run_when(run, lambda now: now["candidates"] > 3)

    paused = portal.ask("pause", run["id"])
    assert "it is paused" in portal.api.post(f"runs/{run['id']}/actions/pause/").json()["msg"]
    portal.ask("resume", run["id"])
    portal.run_when(run, lambda now: now["candidates"] > paused["candidates"] + 5)
    cancelled = portal.ask("cancel", run["id"])
    portal.ask("continue", run["id"], "--iterations", 2)
    assert portal.ended(run)["state"] == "completed"
    portal.post(f"runs/{run['id']}/actions/continue/", candidates=3)

    assert (paused["state"], cancelled["state"]) == ("paused", "cancelled")
    assert portal.ended(run)["candidates"] == cancelled["candidates"] + 4 + 3


def test_a_seed_reproduces_a_run_at_concurrency_one(portal, folder):
    def history(seed):
        run = portal.ask(
            "run", folder, "--model", "tuner", "--seed", seed, "--concurrency", 1, "--max-candidates", 30
        )
        return [(candidate["score"], candidate["parents"]) for candidate in portal.candidates(run)]

    assert history(0) == history(0) != history(1)


def test_ctrl_c_detaches_and_cancelling_ends_an_evaluation_under_way(portal, tmp_path):
    hang = "import subprocess\ndef evaluate(path): subprocess.run(['sleep', '271.828'])"
    command = [
        portal.program,
        "run",
        write_experiment(tmp_path / "hang", evaluator=hang),
        "--model",
        "tuner",
        "--json",
    ]

    def sleeping():
        with contextlib.suppress(psutil.Error):
            return any("271.828" in process.cmdline() for process in portal.processes())

    with subprocess.Popen(
        command, env=portal.environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as cli:
        eventually(sleeping)
        eventually(lambda: cli.stderr.readline().startswith("Run "))
        cli.send_signal(signal.SIGINT)
        stdout, stderr = cli.communicate()
    run = json.loads(stdout)["data"]
    assert f"skerry watch {run['id']}" in stderr

    portal.post(f"runs/{run['id']}/actions/cancel/")
    eventually(lambda: sleeping() is False)


def test_a_folder_saved_on_windows_and_zipped_scores_like_a_clean_one(portal, tmp_path):
    folder = tmp_path / "外层" / "我的 实验"
    portal.ask("init", folder)
    clean = portal.ask("evaluate", folder)["score"]
    for path in folder.iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))

    archive = shutil.make_archive(tmp_path / "窗口", "zip", tmp_path, "外层")

    assert portal.ask("evaluate", Path(archive))["score"] == clean


def test_a_token_reaches_the_portal_from_elsewhere_and_a_wrong_one_does_not(portal, tmp_path):
    elsewhere = {"SKERRY_HOME": str(tmp_path), "SKERRY_URL": portal.url}

    assert isinstance(portal.ask("list", SKERRY_TOKEN=portal.ask("token")["token"], **elsewhere), list)
    assert portal.refusal("list", SKERRY_TOKEN="wrong", **elsewhere)["error_type"] == "AUTH_ERROR"
    assert portal.refusal("status", "not-a-number")["error_type"] == "INVALID_ARGUMENT"
