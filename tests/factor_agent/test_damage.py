"""Damage costs only its own line, and following a run misses no file."""

import json
from unittest import mock

from runs.ingest.folders import Folder
from tests.factor_agent.synthetic.campaign import Campaign, settings


def blank_out(path, sign):
    """Overwrites the last line that holds `sign`, as a failing disk would."""
    lines = path.read_bytes().split(b"\n")
    lines[max(place for place, line in enumerate(lines) if sign in line)] = b"\0" * 40
    path.write_bytes(b"\n".join(lines))


def test_a_lost_first_line_of_a_round_keeps_its_slot(written, ingest, api):
    ledger = (folder := written()) / "ledger.jsonl"
    blank_out(ledger, ledger.read_bytes().split(b"\n")[8])

    rows = api(ingest(folder), "trials/", round=2, ordering="number")["results"]

    assert [row["slot"] for row in rows] == [*range(1, 8)]


def test_a_lost_end_of_the_last_round_does_not_drop_it(written, ingest, api):
    blank_out((folder := written()) / "events.jsonl", b'"round_end"')

    run = ingest(folder)

    assert [attempt["state"] for attempt in api(run, "rounds/4/")["attempts"]] == ["written"]
    assert api(run, "tokens/")["dropped"]["calls"] == 0


def test_a_lost_resume_loses_no_call(written, ingest, api):
    whole = api(ingest(folder := written("resumed")), "tokens/")
    blank_out(folder / "events.jsonl", b'"resume"')

    assert api(ingest(folder), "tokens/") == whole


def test_new_call_files_are_found_without_listing_the_earlier_ones(tmp_path, ingest):
    campaign, folder = Campaign(settings(tmp_path, slots=4, days=3)), tmp_path / "run"
    campaign.open(max_rounds=9)
    for _ in range(2):
        campaign.play()
        ingest(folder)
    campaign.play()
    campaign.play(cut="waiting")

    with mock.patch.object(Folder, "glob", autospec=True, side_effect=Folder.glob) as listed:
        run = ingest(folder)

    assert "llm_log/[0-9]*-*.json" not in [call.args[1] for call in listed.call_args_list]
    count = len(list((folder / "llm_log").iterdir()))
    assert run.call_count == count

    # A name that cannot be guessed is in the events.
    name = f"{count + 1:06}-critic.json"
    (folder / "llm_log" / name).write_text("{}")
    call = {"call": 99, "round": 4, "role": "critic", "model": "m", "file": name}
    with (folder / "events.jsonl").open("a") as events:
        print(
            json.dumps({"schema": 1, "type": "call_end", "time": "2026-11-03T00:00:00Z", **call}), file=events
        )

    assert ingest(folder).call_count == count + 1
