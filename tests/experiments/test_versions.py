import io
import json
import zipfile

import httpx
import pytest
from django.core.files.storage import default_storage
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.handlers.wsgi import WSGIHandler
from django.db import connection

from experiments import bundled, cli
from experiments.folders import Folder
from experiments.models import Experiment
from portal import blobs
from portal.cli.client import Client
from portal.models import Connection
from portal.services import accounts
from portal.services.connections import create_connection
from runs.models import Run

TEMPLATE = {path: file.open().read() for path, file in bundled.folder("template").files.items()}


@pytest.fixture(autouse=True)
def _signed_in(client, member):
    client.force_login(member)


def upload(client, files=TEMPLATE, **fields):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, data in files.items():
            archive.writestr(path, data)
    file = SimpleUploadedFile("实验.zip", content.getvalue())
    return client.post("/api/v1/experiments/", {"file": file, **fields}).json()


def post(client, version, path, /, **fields):
    url = f"/api/v1/experiments/{version['experiment']}/{path}/"
    return client.post(url, fields, content_type="application/json").json()


def inside(folder, files=TEMPLATE):
    return {f"{folder}/{path}": data for path, data in files.items()}


def test_an_upload_says_what_it_left_out_and_makes_a_version_only_when_something_differs(client):
    first = upload(client, inside("wrapped/deep", TEMPLATE | {".env": b"KEY=1", ".git/HEAD": b""}))

    assert first["left_out"] == [".env", ".git/"]
    assert "Left out of the upload: .env, .git/" in client.get(first["url"]).text
    assert upload(client)["number"] == 1
    assert upload(client, TEMPLATE | {"data.csv": b"1"})["number"] == 2
    assert Experiment.objects.get().name == "实验"


def test_an_upload_with_several_configs_lists_them_and_takes_a_choice(client):
    files = inside("a") | inside("b", TEMPLATE | {"only-in-b": b""})

    assert upload(client, files)["choices"] == ["a/config.yaml", "b/config.yaml"]
    assert "only-in-b" in upload(client, files, config="b/config.yaml")["files"]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"init.py": b""}, "template"),
        (TEMPLATE | {"../outside": b""}, "leaves the folder"),
        (
            TEMPLATE | {"config.yaml": b"evolve_config: {max_iterations: 0}"},
            "config.yaml: evolve_config.max_iterations",
        ),
        (TEMPLATE | {"requirements.txt": b"-e ."}, "requirements.txt"),
    ],
)
def test_a_bad_folder_is_refused_with_its_cause_and_stores_nothing(client, files, cause):
    assert cause in upload(client, files)["msg"]
    assert not Experiment.objects.exists()


def test_an_oversized_upload_is_refused_before_it_is_read(client):
    response = client.post("/api/v1/experiments/", {}, CONTENT_LENGTH=str(2**40))

    assert response.status_code == 413
    assert "SKERRY_MAX_FOLDER_BYTES" in response.json()["msg"]


def test_a_browser_is_asked_only_for_the_files_that_are_kept(client):
    files = inside(
        "top", {".env": b"KEY=1", "run": b"#!/bin/sh", "data/big.bin": b"\0" * 3_000_000} | TEMPLATE
    )
    listing = json.dumps([[path, len(data)] for path, data in files.items()])

    wanted = client.post("/api/v1/experiments/wanted/", {"listing": listing}).json()["wanted"]
    contents = SimpleUploadedFile("top", b"".join(list(files.values())[index] for index in wanted))
    client.post("/api/v1/experiments/", {"listing": listing, "file": contents})

    assert 0 not in wanted
    assert [file.path for file in Experiment.objects.get().version().files.values() if file.executable] == [
        "run"
    ]
    stored = {
        f"top/{path}": file.open().read() for path, file in Experiment.objects.get().version().files.items()
    }
    assert stored == {path: data for path, data in files.items() if path != "top/.env"}


def test_an_edit_makes_a_version_and_a_run_keeps_the_one_it_started_from(client):
    version = upload(client)
    run = post(client, version, "launch", model="tuner")

    client.post(f"/experiments/{version['experiment']}/edit/", {"path": "prompt.md", "text": " 新\r\n"})

    assert Experiment.objects.get().version(2).files["prompt.md"].open().read() == " 新\n".encode()
    assert Run.objects.get(pk=run["id"]).pin.version.number == 1


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        ({"path": "config.yaml", "text": "evolve_config: ["}, "config.yaml"),
        ({"path": "init.py", "delete": True}, "no file 'init.py'"),
        ({"path": "init.py"}, "Give the file's text"),
        ({"path": "../up", "text": ""}, "leaves the folder"),
        ({"path": ".env", "text": "KEY=1"}, "leaves .env out"),
        ({"path": "init.py/below", "text": ""}, "init.py"),
        ({"path": "prompt.md", "text": "mine", "based_on": 1}, "has changed since version 1"),
    ],
)
def test_an_edit_that_would_break_the_folder_or_overwrite_a_colleagues_is_refused(client, edit, cause):
    version = upload(client)
    post(client, version, "file", path="prompt.md", text="a colleague's")

    assert cause in post(client, version, "file", **edit)["msg"]
    assert Experiment.objects.get().latest_number == 2


def test_the_launch_form_says_how_many_candidates_the_iterations_come_to(client):
    config = b"evolve_config: {max_iterations: 3, num_islands: 11}\n"
    config += b"initial_program: init.py\nsystem_message: prompt.md"
    version = upload(client, TEMPLATE | {"config.yaml": config})

    assert "comes to 33 candidates" in client.get(f"/experiments/{version['experiment']}/launch/").text
    assert post(client, version, "launch", model="tuner")["planned"] == 34


@pytest.mark.parametrize(
    ("options", "error_type", "cause"),
    [
        ({}, "INVALID_ARGUMENT", "Choose a model"),
        ({"model": "gpt"}, "AUTH_ERROR", "OPENAI_API_KEY"),
        ({"model": "tuner", "max_candidate": 5}, "INVALID_ARGUMENT", "Unknown option 'max_candidate'"),
        ({"model": "tuner", "concurrency": 0}, "INVALID_ARGUMENT", "concurrency"),
        ({"model": "tuner", "backend": "moon"}, "INVALID_ARGUMENT", "Choose from: "),
        ({"model": "gpt", "base_url": "http://127.0.0.1:9"}, "PERMISSION_ERROR", "not approved"),
    ],
)
def test_a_launch_that_cannot_work_starts_nothing(client, options, error_type, cause):
    refusal = post(client, upload(client), "launch", **options)

    assert refusal["error_type"] == error_type
    assert cause in refusal["msg"]
    assert not Run.objects.exists()


def test_a_dry_run_starts_nothing_and_keeps_no_key(client, site_admin):
    version = upload(client)
    client.force_login(site_admin)

    preview = post(
        client, version, "launch", model="m", base_url="http://127.0.0.1:9", api_key="k", dry_run=True
    )

    assert preview["candidates"] == version["candidates"]
    assert (Run.objects.count(), Connection.objects.count()) == (0, 0)


def test_only_a_site_administrator_grants_and_a_grant_reaches_earlier_versions(client, owner, site_admin):
    url = f"/api/v1/experiments/{upload(client)['experiment']}/grant/"
    grant = {"network": True, "read_paths": ["/data"]}

    for user, status in [(owner, 403), (site_admin, 200)]:
        client.force_login(user)
        assert client.put(url, grant, content_type="application/json").status_code == status

    assert str(Experiment.objects.get().version(1).evaluator.grant) == "the network, /data"


def test_a_teammates_folder_of_the_same_name_becomes_an_experiment_of_its_own(client, owner):
    first = upload(client)
    client.force_login(owner)

    assert upload(client, TEMPLATE | {"other": b""})["experiment"] != first["experiment"]
    assert upload(client, TEMPLATE | {"other": b""}, name="实验")["experiment"] == first["experiment"]
    assert Experiment.objects.filter(name="实验 (owner)").exists()


def test_half_a_surrogate_pair_in_a_request_is_no_crash(client):
    assert post(client, upload(client), "launch", model="tuner", name="\ud800x")["name"] == "\ufffdx"


def test_an_exported_key_does_not_take_the_teams_own_model_to_the_vendor(client, team, site_admin):
    address = "http://127.0.0.1:9/v1"
    create_connection(
        actor=site_admin, team=team, kind="openai", name="ours", address=address, key="", model_names=["m"]
    )

    assert post(client, upload(client), "launch", model="m", api_key="k", dry_run=True)["address"] == address


def test_an_upload_takes_unchanged_files_only_from_a_version_that_its_sender_can_read(client, outsider):
    first = upload(client, TEMPLATE | {"old.csv": b"1"})
    changed, paths = {"prompt.md": b"Another task."}, [path for path in TEMPLATE if path != "prompt.md"]
    unchanged = json.dumps({"experiment": first["experiment"], "version": 1, "paths": paths})

    second = upload(client, changed, unchanged=unchanged)

    assert second["number"] == 2
    assert upload(client, TEMPLATE | changed) == second
    assert "occurs twice" in upload(client, unchanged=unchanged)["msg"]
    assert "other.py" in upload(client, changed, unchanged=unchanged.replace("init.py", "other.py"))["msg"]
    assert "must have an experiment" in upload(client, unchanged="[1]")["msg"]
    client.force_login(outsider)
    assert "no experiment" in upload(client, changed, unchanged=unchanged)["msg"]


def test_an_unchanged_file_does_not_stand_in_for_its_namesake_in_an_inner_folder(client):
    first = upload(client)
    changed = TEMPLATE | {"prompt.md": b"Another task."}
    unchanged = json.dumps({"experiment": first["experiment"], "version": 1, "paths": ["prompt.md"]})

    second = upload(client, {f"inner/{path}": data for path, data in changed.items()}, unchanged=unchanged)

    assert second["files"]["prompt.md"]["size"] == len(changed["prompt.md"])


@pytest.mark.parametrize("lost", ["config.yaml", "evaluator.py"])
def test_the_command_sends_a_file_again_once_the_portal_has_lost_it(member, tmp_path, monkeypatch, lost):
    token = accounts.create_token(actor=member, name="t")[1]
    api = Client("http://localhost", token, transport=httpx.WSGITransport(WSGIHandler()))
    monkeypatch.setattr(cli, "connect", lambda needs_workers: api)
    monkeypatch.setattr(connection, "close_if_unusable_or_obsolete", lambda: None)
    for path, data in TEMPLATE.items():
        (tmp_path / path).write_bytes(data)
    first = cli._send(Folder.from_directory(tmp_path), tmp_path, None, None, needs_workers=False)[1]
    default_storage.delete(name := blobs.name_of(first["files"][lost]["digest"]))

    again = cli._send(Folder.from_directory(tmp_path), tmp_path, None, None, needs_workers=False)[1]

    assert again == first
    assert default_storage.exists(name)
