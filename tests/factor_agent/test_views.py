import json
import shutil
from datetime import timedelta

import pytest

from runs.factor_agent.views.health import health
from runs.ingest.pipeline import import_folder
from runs.upkeep.services import delete_runs
from tests.factor_agent.conftest import edit_lines


def rewrite(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_trials_are_candidates_scored_by_t_in_direction(written, ingest, client):
    folder = written()
    lines = map(json.loads, (folder / "ledger.jsonl").read_text().splitlines())
    scored = [line["metrics"] for line in lines if line["metrics"] and line["metrics"]["n_days"]]
    best = max(each["partial_ic_t"] * (1 if each["ic_mean"] > 0 else -1) for each in scored)

    run = ingest(folder)

    assert (run.candidate_count, run.valid_count, run.best_score) == (32, len(scored), best)
    assert b"alpha = " in client.get(f"/runs/{run.pk}/download/").getvalue()


def test_each_count_of_the_funnel_findings_and_refusals_is_what_its_link_lists(written, ingest, api, client):
    run = ingest(written(rounds=8))
    view = api(run)
    counted = [loss for stage in view["funnel"] for loss in stage["losses"]]
    assert sum(loss["trials"] for loss in counted) + view["summary"]["accepted"] == 64
    assert {"known_collisions"} <= {finding["rule"] for finding in view["diagnosis"]}
    groups = [group | {"trials": group["count"]} for group in api(run, "refusals/")["results"]]

    for each in [*counted, *view["diagnosis"], *view["yields"], *groups]:
        query = each["url"].partition("?")[2].partition("#")[0]
        assert (
            client.get(f"/api/v1/factor-agent/runs/{run.pk}/trials/?{query}").json()["count"]
            == each["trials"]
        )


@pytest.mark.parametrize("text", ["t2-03", "IDEA 2.2"])
def test_a_trial_is_found_by_its_id_or_its_words(text, written, ingest, api):
    folder = written()
    edit_lines(
        folder / "ledger.jsonl", lambda n, line: n == 10 and line["candidate"].update(hypothesis="idea 2.2")
    )

    assert [row["id"] for row in api(ingest(folder), "trials/", q=text)["results"]] == ["T2-03"]


@pytest.mark.parametrize("ordering", ["-number", "number", "-score"])
@pytest.mark.parametrize("filters", [{}, {"status": "accepted"}, {"round": 2}, {"round": 0}])
def test_each_slice_of_the_trial_table_has_the_trials_in_its_places(ordering, filters, written, ingest, api):
    run = ingest(written(rounds=6))
    trials = [it for it in run.campaign.trials.order_by("number").values() if filters.items() <= it.items()]
    if ordering == "-score":
        trials = sorted((it for it in trials if it["score"] is not None), key=lambda it: -it["score"])
    expected = [it["number"] for it in trials][:: -1 if ordering == "-number" else 1]

    for offset, limit in [(0, 100), (0, 8), (1, 2), (7, 2), (8, 8), (5, 20), (47, 5), (48, 5)]:
        page = api(run, "trials/", ordering=ordering, offset=offset, limit=limit, **filters)
        assert page["count"] == len(expected)
        assert [row["number"] for row in page["results"]] == expected[offset : offset + limit]


def test_a_trial_is_judged_by_the_limits_of_its_own_opening(written, ingest, api):
    folder = written("resumed")
    edit_lines(
        folder / "events.jsonl",
        lambda _, event: event["type"] == "resume" and event.update(max_correlation=0.4),
    )

    faced = {each["round"]: each["limits"] for each in api(ingest(folder), "evaluated/")["results"]}

    assert [limits["max_correlation"] for limits in faced.values()] == [0.7, 0.7, 0.4, 0.4]
    assert faced[1]["threshold"] < faced[4]["threshold"]


def test_a_dropped_round_keeps_its_timeline_and_its_own_call_files(written, ingest, api):
    folder = written("resumed")
    run = ingest(folder)

    counted, dropped = api(run, "rounds/4/")["attempts"]

    assert (counted["state"], dropped["state"]) == ("written", "dropped")
    assert dropped["calls"][0]["number"] == counted["calls"][0]["number"]
    for attempt, where in ((counted, "llm_log"), (dropped, "llm_log/dropped")):
        call = api(run, f"calls/{attempt['calls'][0]['key']}/")
        [file] = (folder / where).glob(f"{call['number']:06}-*")
        assert call["reply"] == json.loads(file.read_text())["reply"]["text"]
    assert sum(bool(call["error"]) for call in dropped["calls"]) == 1
    assert api(run, "tokens/")["dropped"]["calls"] == len(list((folder / "llm_log/dropped").iterdir()))


def test_an_old_run_has_tokens_by_role_from_its_call_files(written, ingest, api):
    run = ingest(written("old"))

    by_role = {each["role"]: each["tokens"] for each in api(run, "tokens/")["by_role"]}

    assert sum(tokens["input"] for tokens in by_role.values()) == run.prompt_tokens
    assert (by_role["distiller"]["cache_hits"], by_role["planner"]["reasoning"]) == (None, None)


def test_a_pending_slot_shows_its_fate_before_the_round_is_written(written, ingest, api):
    folder = written("crashed")
    lines = (folder / "ledger.jsonl").read_text().split("\n")[32:-1]

    pending = api(ingest(folder))["running"]["pending"]

    settled = {each["slot"]: each["outcome"] for each in pending[: len(lines)] if each["outcome"]}
    assert len(settled) >= len(lines) - 1  # the last admission event is torn
    assert settled == {slot: json.loads(lines[slot])["status"] for slot in settled}
    assert any(each["score"] for each in pending)


def test_a_damaged_line_loses_only_its_own_trial(written, ingest, api):
    folder = written()
    lines = (folder / "ledger.jsonl").read_bytes().split(b"\n")
    lines[8] = lines[8][:50]
    (folder / "ledger.jsonl").write_bytes(b"\n".join(lines))

    run = ingest(folder)

    assert [row["slot"] for row in api(run, "trials/", round=2, ordering="number")["results"]] == [
        *range(1, 8)
    ]
    assert [(each.path, each.line) for each in run.damage.all()] == [("ledger.jsonl", 9)]


def test_a_resume_glued_to_a_torn_character_is_recovered(written, ingest):
    events = (folder := written("resumed")) / "events.jsonl"
    resume = b'{"schema": 1, "type": "resume"'
    events.write_bytes(
        events.read_bytes().replace(resume, '{"schema": 1, "item": "因'.encode()[:-1] + resume)
    )

    run = ingest(folder)

    assert (run.campaign.openings.count(), run.damage.count()) == (3, 2)


def test_files_saved_on_windows_read_the_same(written, ingest, api):
    clean = ingest(written())
    for path in (folder := written(name="第二")).rglob("*.*"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))

    run = ingest(folder)

    assert not run.damage.exists()
    for path in ("tokens/", "memory/", "files/", "rounds/", "selection/"):
        assert api(run, path) == api(clean, path)


def test_an_unreadable_run_is_listed_beside_the_others_in_its_series(written, team, member, tmp_path, api):
    for name in ("gaps", "gaps_v2"):
        shutil.move(written(name=f"{name}-draft"), tmp_path / name)
    (tmp_path / "gaps_v2/state.json").write_text("{")
    import_folder(tmp_path, team=team, actor=member)

    broken, whole = api(None)["results"]

    assert broken["unreadable"].startswith("state.json cannot be read")
    assert (broken["series"], broken["series_version"], whole["trials"]) == ("gaps", 2, 32)
    assert api(None, name="gaps")["results"] == [whole]


def test_an_overwritten_report_is_kept(written, ingest, api):
    ingest(folder := written())
    rewrite(folder / "acceptance/validation.json", difference={"rank_ic": -1, "top_k_excess": 0})

    reports = api(ingest(folder))["acceptance"]

    assert reports["validation"]["verdict"] == "does_not_improve"
    assert [(each["name"], each["verdict"]) for each in reports["overwritten"]] == [
        ("validation", "improves")
    ]


def test_the_latest_holdout_is_found_without_file_times(written, ingest, api):
    ((folder := written()) / "acceptance/holdout.json").touch()

    assert api(ingest(folder))["acceptance"]["holdout"]["forced"]


def test_a_fingerprint_is_found_across_the_runs_of_ones_teams(written, ingest, api, outsider):
    first, second = ingest(written()), ingest(written(name="second"))
    import_folder(written(name="theirs"), team=outsider.memberships.get().team, actor=outsider)

    found = api(None, "sightings/", fingerprint=api(first, "trials/T1-01/")["fingerprint"])["results"]

    assert {each["run"] for each in found} == {first.pk, second.pk}


def test_a_deleted_campaign_is_gone_before_it_is_purged(written, ingest, api, client, member):
    run = ingest(written())

    delete_runs(actor=member, runs=[run], confirmed=True)

    assert api(None)["results"] == []
    for path in (f"factor-agent/runs/{run.pk}/trials/T1-01/", f"sources/{run.pk}/"):
        assert client.get(f"/api/v1/{path}").status_code == 404


def test_silence_on_another_host_is_inferred_to_be_death(written, ingest):
    campaign = ingest(written("resumed")).campaign  # it is planning, where no other rule sees a stall

    soon, late = (health(campaign, campaign.pulse.last_event + timedelta(minutes=n)) for n in (14, 16))

    assert (soon.probably_dead, late.probably_dead, late.crashed, late.stalled) == (False, True, False, False)


@pytest.mark.parametrize("scenario", ["finished", "later"])
def test_a_parent_is_found_by_label_or_id(scenario, written, ingest, api):
    run = ingest(written(scenario))
    derived = [row for row in api(run, "lineage/")["trials"] if row["action"] != "new"]

    parent = api(run, f"trials/{derived[0]['id']}/lineage/")["parent"]
    family = api(run, f"trials/{parent['id']}/lineage/")

    assert all(row["parent"] is not None for row in derived)
    assert family["attempts"] == sum(row["parent"] == parent["number"] for row in derived)
    assert run.candidates.get(number=derived[0]["number"]).parents == [parent["number"]]


def test_a_later_run_tells_why_a_parent_was_picked(written, ingest, api, client):
    folder = written("later")
    pick = {
        "trial": "T1-01",
        "mechanism_type": "liquidity",
        "quality": 0.5,
        "fertility": 0,
        "novelty": 1,
        "front": 0,
    }
    edit_lines(
        folder / "events.jsonl",
        lambda _, e: (e["type"], e.get("round")) == ("plan", 2) and e.update(picked=[pick]),
    )
    (folder / "trial_graph").mkdir()
    nodes = [{"trial": f"T1-0{n}", "eligible": True, "propagated": {"quality": n / 8}} for n in (1, 2)]
    (folder / "trial_graph/round_02.json").write_text(json.dumps({"gamma": 0.5, "nodes": nodes, "edges": {}}))

    run = ingest(folder)

    assert [node["trial"] for node in api(run, "rounds/2/")["parent_ranking"]] == ["T1-02", "T1-01"]
    assert api(run, "trials/T1-01/lineage/")["picked_in"] == [2]
    assert "was picked for liquidity: quality 0.50" in client.get(f"/runs/{run.pk}/rounds/?round=2").text


def test_the_daily_ic_averages_to_the_ledgers_mean(written, ingest, api):
    run = ingest(written())

    daily = [value for value in api(run, "trials/T1-01/ic/")["ic"] if value is not None]

    assert sum(daily) / len(daily) == pytest.approx(api(run, "trials/T1-01/")["metrics"]["ic_mean"], abs=1e-7)


def test_factors_are_sorted_by_their_contribution_where_it_was_measured(written, ingest, api):
    gains = [
        each["drop_one"]["difference"]["rank_ic"] for each in api(ingest(written()), "factors/")["results"]
    ]

    assert len(gains) > 2
    assert gains == sorted(gains, reverse=True)


def test_a_holdout_whose_lock_cannot_be_read_is_not_called_sealed(written, ingest, api):
    folder = written("later")
    assert "\nacceptance.open_holdout(labels)" in api(ingest(folder), "selection/")["snippet"]
    (folder / "holdout.lock").write_text("{")

    assert "\n# acceptance.open_holdout(labels, force=True)" in api(ingest(folder), "selection/")["snippet"]


def test_factors_sort_by_t_room_and_coverage(written, ingest, api):
    folder = written("resumed")
    edit_lines(folder / "events.jsonl", lambda _, e: e["type"] == "resume" and e.update(max_correlation=2))
    run = ingest(folder)

    for sort, (check, figure) in {"t": (0, "value"), "room": (1, "margin"), "coverage": (2, "value")}.items():
        found = [each["checks"][check][figure] for each in api(run, "factors/", sort=sort)["results"]]
        assert found == sorted(found, reverse=True), sort


def test_any_number_that_a_model_writes_can_be_shown(written, ingest, api):
    folder = written(rounds=1, scenario="later")
    edit_lines(
        folder / "ledger.jsonl", lambda _, line: line.update(candidate={"raw": [float("nan"), 10**400]})
    )

    assert api(ingest(folder), "trials/T1-01/")["candidate"] == {"raw": [None, 10**400]}
