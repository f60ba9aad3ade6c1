"""The loopback station, against what a real one said and against the vendor's own command."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest

from tests.fakes.magnus_station import search_schema
from tests.ideasearch.conftest import VERDICT

EXACT = [
    *(
        "launch-404",
        "launch-400-missing-parameter",
        "launch-400-unknown-parameter",
        "launch-400-not-a-secret",
    ),
    *(
        "blueprint-save-400",
        "blueprint-save-422",
        "schema-404",
        "job-404",
        "download-404",
        "upload-400-expiry",
    ),
    *("logs-preparing", "result-null", "terminate", "terminate-after-success"),
]
ALIKE = [
    *("launch", "upload", "blueprint-get", "blueprint-list", "blueprint-save", "schema-evaluator"),
    *("schema-ideasearch", "job-preparing", "job-success", "job-list", "job-list-search", "logs-success"),
]


def shape(value):
    if isinstance(value, dict):
        return {key: shape(item) for key, item in value.items()}
    return [shape(value[0])] if isinstance(value, list) else None


@pytest.mark.parametrize("name", EXACT + ALIKE)
def test_it_answers_as_a_real_station_did(station, recorded, name):
    exchange = recorded(name)
    request = exchange["request"]
    if name == "blueprint-save":
        request["json"]["code"] = "pass"  # the recording leaves it out
    for job_id in ("35e9b2df36c397b2", "4acfd33a28030510"):
        station.add_job("[Blueprint] IdeaSearch", id=job_id)

    reply = httpx.request(
        request["method"],
        station.url + request["path"],
        params=request.get("query"),
        json=request.get("json"),
        data=request.get("form"),
        files={"file": ("keys.json", b"{}")} if "form" in request else None,
        headers={"Authorization": f"Bearer {station.token}"},
        trust_env=False,
        verify=False,  # plain HTTP, so loading certificates would only take time
    )

    assert reply.status_code == exchange["status"]
    assert (
        reply.json() == exchange["body"] if name in EXACT else shape(reply.json()) == shape(exchange["body"])
    )


def test_its_search_blueprint_has_the_recorded_parameters(recorded):
    def essence(schema):
        names = ("key", "type", "is_optional", "is_list", "min", "max")
        return [[entry["default"] is None, *map(entry.get, names)] for entry in schema]

    assert essence(search_schema()) == essence(recorded("schema-ideasearch")["body"])


@pytest.mark.parametrize(
    ("name", "file"), [("download-file", "api_keys.json"), ("download-directory", "database.tar.gz")]
)
def test_a_download_has_the_recorded_headers_and_works_once(station, recorded, name, file):
    expected = recorded(name)["headers"]
    token = station.keep(b"x" * int(expected["content-length"]), file).partition(":")[2]

    first, second = (httpx.get(f"{station.url}/api/files/download/{token}", trust_env=False) for _ in "12")

    assert {header: first.headers[header] for header in expected} == expected
    assert second.status_code == 404


def test_the_real_magnus_command_passes_launch_status_result_and_action(station, succeed, tmp_path):
    def magnus(*arguments):
        variables = {"HOME": str(tmp_path), "MAGNUS_ADDRESS": station.url, "MAGNUS_TOKEN": station.token}
        done = subprocess.run(
            [Path(sys.executable).with_name("magnus"), *arguments],
            env=os.environ | variables | {"COLUMNS": "200", "NO_COLOR": "1"},
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    (tmp_path / "keys.json").write_text("{}")
    flags = "--evaluator_blueprint_id pi-eval --prologue p --epilogue e"
    flags += " --api_keys keys.json --models m --output o"

    launched = magnus("launch", "ideasearch", "--", *flags.split())
    [job] = station.searches
    succeed(job)

    assert job.id in launched
    with ThreadPoolExecutor() as pool:
        status, result, action = pool.map(
            lambda part: magnus("job", part, job.id), ["status", "result", "action"]
        )
    assert "Success" in status
    assert json.loads(VERDICT)["best_idea"] in result
    assert job.action.split()[2] in action
