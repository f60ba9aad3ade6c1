"""Each sample, read through the API, against the figures that were tallied as it was written."""

import json
import os
import shutil
from collections import Counter
from datetime import datetime

import pytest

from runs.ingest.liveness import Liveness, Process

SAMPLES = ["finished", "running", "crashed", "resumed", "old", "later"]


@pytest.fixture
def sample(shared, tmp_path, monkeypatch):
    def restore(name):
        source = shared / "samples" / "factor-agent" / name
        expected = json.loads((source / "expected.json").read_text())
        folder = shutil.copytree(source / "run", tmp_path / name)
        for path, seconds in expected["mtimes"].items():
            os.utime(folder / path, (seconds, seconds))
        now = datetime.fromisoformat(expected["now"])
        monkeypatch.setattr("runs.factor_agent.api.timezone", type("Clock", (), {"now": lambda: now}))
        return folder, expected

    return restore


def only(found, wanted):
    return {key: found[key] for key in wanted}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_matches_its_expected_figures(name, sample, ingest, api):
    folder, expected = sample(name)
    run = ingest(folder)

    view, health = api(run), expected["health"]
    assert only(view["summary"], expected["summary"]) == expected["summary"]
    last_call = datetime.fromisoformat(view["health"]["last_call"])
    assert last_call.timestamp() == pytest.approx(
        datetime.fromisoformat(health.pop("last_call")).timestamp(), abs=1e-3, rel=0
    )
    assert view["health"]["time_left"] == pytest.approx(health.pop("time_left"))
    assert api(run, "tokens/")["round_tokens"] == health.pop("round_tokens")
    assert only(view["health"], health) == health

    running = view["running"] and {
        "round": view["running"]["round"],
        "calls": [only(call, ["role", "slots", "number"]) for call in view["running"]["calls"]],
        "pending": [trial["stage"] for trial in view["running"]["pending"]],
    }
    assert running == expected["running"]

    rows = api(run, "trials/")["results"]
    one_of_each = {row["kind"]: row["id"] for row in rows}
    stages = {kind: api(run, f"trials/{name}/")["stage"] for kind, name in one_of_each.items()}
    assert Counter(f"{row['status']}/{stages[row['kind']]}" for row in rows) == expected["outcomes"]
    assert len(api(run, "evaluated/")["results"]) == expected["evaluated"]
    assert view["limits"]["threshold"] == pytest.approx(expected["threshold"])
    assert view["limits"]["max_correlation"] == expected["correlation_limit"]
    assert [each["label"] for each in api(run, "factors/", sort="round")["results"]] == expected["factors"]
    assert [each["round"] for each in api(run, "memory/")["results"]][::-1] == expected["memory_rounds"]
    assert run.campaign.callfiles.filter(dropped=False).count() == expected["call_files"]
    assert len(api(run, "files/")["configs"]) == expected["configs"]

    reports = [
        only(report, ["name", "holdout", "selection", "forced", "verdict"])
        | {"contributions": None if report["contribution"] is None else len(report["contribution"])}
        for report in view["acceptance"]["reports"]
    ]
    assert reports == expected["reports"]
    assert [each["forced"] for each in view["acceptance"]["holdout_opens"]] == expected[
        "holdout_opens_forced"
    ]


@pytest.mark.parametrize("name", ["running", "crashed", "resumed"])
def test_a_sample_whose_process_is_gone_has_crashed(name, sample, ingest, api, monkeypatch):
    folder, expected = sample(name)
    monkeypatch.setattr(Process, "look", lambda process: Liveness.GONE)

    view = api(run := ingest(folder))

    assert only(view["summary"] | view["health"], expected["if_process_gone"]) == expected["if_process_gone"]
    assert (run.state, view["running"]["state"]) == ("failed", "cut_short")
