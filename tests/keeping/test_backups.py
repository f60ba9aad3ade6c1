"""The commands, on whichever database the suite runs. The snapshots come from SQLite."""

import contextlib
import json
import re
import stat
import zipfile

import httpx
import pytest

from tests.conftest import _runnable
from tests.deploying.bucket import Bucket
from tests.fakes.famou import Famou
from tests.fakes.magnus_station import MagnusStation
from tests.fakes.model_server import ModelServer
from tests.keeping.snapshot import ADDRESSES, MODEL_KEY, SNAPSHOTS, rewrite, told_by
from tests.live import installation

# Restoring makes a token for the command line.
ADDED_TO = {"portal_apitoken", "portal_auditentry"}


def tables_in(path):
    """With JSON parsed, since PostgreSQL respells it."""

    def is_kept(column):
        return column != "lease_id" and not column.startswith("encrypted_")

    def parsed(value):
        with contextlib.suppress(TypeError, ValueError):
            return json.loads(value)
        return value

    with zipfile.ZipFile(path) as archive:
        return {
            name: [
                {c: parsed(v) for c, v in zip(facts["columns"], row, strict=True) if is_kept(c)}
                for row in map(json.loads, archive.read(f"tables/{name}.jsonl").splitlines())
            ]
            for name, facts in json.loads(archive.read("manifest.json"))["tables"].items()
        }


def manifest_of(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read("manifest.json"))


def files_in(path):
    with zipfile.ZipFile(path) as archive:
        return {it.filename: it.CRC for it in archive.infolist() if it.filename.startswith("files/")}


@pytest.fixture
def bucket(tmp_path_factory):
    with contextlib.closing(Bucket(tmp_path_factory.mktemp("s3"))) as server:
        yield server


@pytest.fixture(scope="module", params=sorted(SNAPSHOTS.glob("*.zip")), ids=lambda path: path.stem)
def restored(request, tmp_path_factory):
    """A running portal that a snapshot was restored to, with servers of the test's own in its connections."""
    folder = tmp_path_factory.mktemp("restored")
    with (
        installation(folder) as portal,
        ModelServer(key=MODEL_KEY) as model,
        Famou() as cloud,
        MagnusStation() as station,
    ):
        addresses = dict(zip(ADDRESSES.values(), (model.address, cloud.url, station.url), strict=True))
        rewrite(request.param, folder / "snapshot.zip", addresses)
        portal.ask("restore", "snapshot.zip")
        with zipfile.ZipFile(request.param) as archive:
            portal.told = json.loads(archive.read("told.json"))
        yield _runnable(portal).start()
    assert "Traceback" not in portal.log.read_text(), portal.log.read_text()


def test_a_stored_snapshot_has_every_kind_of_run_as_it_was(restored):
    now = told_by(restored)

    assert {run["backend"] for run in now.values()} >= {
        *("fleet", "famou", "magnus", "openevolve", "shinka", "ideasearch", "factor-agent")
    }
    assert now == restored.told


def test_every_tab_of_a_stored_snapshot_opens(restored):
    with httpx.Client(base_url=restored.url, follow_redirects=True, trust_env=False, timeout=60) as browser:
        browser.get(restored.first_link).raise_for_status()
        for run_id, run in restored.told.items():
            tabs = set(re.findall(rf'href="(/runs/{run_id}/[\w-]+/)"', browser.get(f"/runs/{run_id}/").text))
            assert tabs
            for path in [*tabs, *(f"/runs/{run_id}/candidates/{row['number']}/" for row in run["rows"][-1:])]:
                assert browser.get(path).status_code == 200, path


def test_a_backup_made_in_mid_search_is_of_one_moment_and_moves_whole(restored, empty_portal):
    [paused] = restored.get("runs/", state="paused")["results"]
    resumed = restored.ended(restored.post(f"runs/{paused['id']}/actions/resume/"))
    assert (resumed["state"], resumed["candidates"]) == ("completed", 21)  # so the key and files came along
    run = restored.post("searches/", example="pi", models="tuner", cycles=1000, concurrency=1, confirm=True)
    restored.run_when(run, lambda now: now["candidates"] > 10)

    first, second = empty_portal.folder / "first.zip", empty_portal.folder / "second.zip"
    assert restored.ask("backup", first)["warnings"] == []
    restored.post(f"runs/{run['id']}/actions/cancel/", confirm=True)
    empty_portal.ask("restore", first)
    assert empty_portal.ask("backup", second)["warnings"] == []

    before, after = tables_in(first), tables_in(second)
    [counted] = [row["candidate_count"] for row in before["runs_run"] if row["id"] == run["id"]]
    assert counted == sum(row["run_id"] == run["id"] for row in before["runs_candidate"])
    assert len(before["runs_source"]) == len(before["runs_candidate"])
    assert len(after["portal_lease"]) == 1  # the second backup's own
    for name in before.keys() - {"portal_lease"}:
        assert after[name][: len(before[name]) if name in ADDED_TO else None] == before[name], name
    last_ids = [manifest_of(path)["tables"]["fleet_job"]["last_id"] for path in (first, second)]
    assert last_ids[0] == last_ids[1] > len(before["fleet_job"])
    assert {} != files_in(first) == files_in(second)
    assert stat.S_IMODE(first.stat().st_mode) == 0o600
    assert "already running" in restored.refusal("restore", first, "--yes")["msg"]


@pytest.mark.slow
def test_files_move_into_a_bucket_and_out_again(empty_portal, bucket):
    snapshot = max(SNAPSHOTS.glob("*.zip"))
    empty_portal.environment |= bucket.create()

    empty_portal.ask("restore", snapshot)
    empty_portal.ask("backup", "again.zip")

    assert files_in(empty_portal.folder / "again.zip") == files_in(snapshot)
    assert not (empty_portal.home / "files").exists()


def sql(portal, statement):
    program = (
        "from django.db import connection as c; c = c.cursor(); c.execute({!r}); print(list(c.fetchall()))"
    )
    done = portal.command("manage", "shell", "-v", 0, "-c", program.format(statement))
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_an_older_backup_replaces_an_installation_only_when_asked_and_only_if_whole(empty_portal):
    portal, folder = empty_portal, empty_portal.folder
    assert "no installation" in portal.refusal("backup", "old.zip")["msg"]
    portal.command("manage", "migrate", "portal", "0001").check_returncode()
    sql(portal, "INSERT INTO portal_team (name) VALUES ('Earlier'), ('Twin') RETURNING id")
    portal.ask("backup", "old.zip")
    rewrite(folder / "old.zip", folder / "clashing.zip", {"Twin": "Earlier"})
    (folder / "cut.zip").write_bytes((folder / "old.zip").read_bytes()[:-100])

    assert "already exists" in portal.refusal("backup", "old.zip")["msg"]
    assert "Pass --yes" in portal.refusal("restore", "old.zip")["msg"]
    assert "is damaged" in portal.refusal("restore", "cut.zip", "--yes")["msg"]
    assert "The database is as it was" in portal.refusal("restore", "clashing.zip", "--yes")["msg"]
    assert "Later" in sql(portal, "UPDATE portal_team SET name = 'Later' WHERE name = 'Twin' RETURNING name")

    portal.ask("restore", "old.zip", "--yes")

    teams = sql(portal, "SELECT name, (SELECT count(*) FROM runs_run) FROM portal_team ORDER BY id")
    assert teams == "[('Earlier', 0), ('Twin', 0), ('My team', 0)]\n"
