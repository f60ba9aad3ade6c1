"""The commands, on whichever database the suite runs. The snapshots come from SQLite."""

import contextlib
import io
import json
import random
import re
import stat
import zipfile
import zlib

import httpx
import pytest

from portal.limits import MB
from tests.conftest import _runnable
from tests.deploying.bucket import Bucket
from tests.fakes.famou import Famou
from tests.fakes.magnus_station import MagnusStation
from tests.fakes.model_server import ModelServer
from tests.ingest.peers import checkpoint, program
from tests.keeping.snapshot import ADDRESSES, MODEL_KEY, SNAPSHOTS, rewrite, told_by
from tests.limits.inputs import TASK
from tests.live import checked, installation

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
        stored = (it for it in archive.infolist() if it.filename.startswith("files/"))
        return {it.filename: it.CRC for it in stored if it.filename != "files/landmark"}


@pytest.fixture
def bucket(tmp_path_factory):
    with contextlib.closing(Bucket(tmp_path_factory.mktemp("s3"))) as server:
        yield server


@contextlib.contextmanager
def serving_from(snapshot, portal):
    """A running portal that a snapshot was restored to, with servers of the test's own in its connections."""
    with ModelServer(key=MODEL_KEY) as model, Famou() as cloud, MagnusStation() as station:
        addresses = dict(zip(ADDRESSES.values(), (model.address, cloud.url, station.url), strict=True))
        rewrite(snapshot, portal.folder / "snapshot.zip", addresses)
        portal.ask("restore", "snapshot.zip")
        with zipfile.ZipFile(snapshot) as archive:
            portal.told = json.loads(archive.read("told.json"))
        yield _runnable(portal).start()
        portal.close()
    assert "Traceback" not in portal.log.read_text(), portal.log.read_text()


@pytest.fixture(scope="module", params=sorted(SNAPSHOTS.glob("*.zip")), ids=lambda path: path.stem)
def restored(request, tmp_path_factory):
    with installation(tmp_path_factory.mktemp("restored")) as portal, serving_from(request.param, portal):
        yield portal


def resume_the_paused_search(portal):
    """Which needs the key and the files to have come along."""
    [paused] = portal.get("runs/", state="paused")["results"]
    resumed = portal.ended(portal.post(f"runs/{paused['id']}/actions/resume/"))
    assert (resumed["state"], resumed["candidates"]) == ("completed", 21)


def test_a_stored_snapshot_has_every_kind_of_run_as_it_was(restored):
    now = told_by(restored)

    assert {run["backend"] for run in now.values()} >= {
        *("fleet", "famou", "magnus", "openevolve", "shinka", "ideasearch", "factor-agent")
    }
    assert now == restored.told


def test_a_stored_snapshot_gives_back_an_imported_database(restored):
    [run_id] = [run_id for run_id, run in restored.told.items() if run["backend"] == "ideasearch"]

    with zipfile.ZipFile(io.BytesIO(restored.api.get(f"searches/{run_id}/database/").content)) as archive:
        assert archive.read("database/ideas/backup/idea_1.idea") == b"1"


def test_every_tab_of_a_stored_snapshot_opens(restored):
    with httpx.Client(base_url=restored.url, follow_redirects=True, trust_env=False, timeout=60) as browser:
        browser.get(restored.first_link).raise_for_status()
        for run_id, run in restored.told.items():
            tabs = set(re.findall(rf'href="(/runs/{run_id}/[\w-]+/)"', browser.get(f"/runs/{run_id}/").text))
            assert tabs
            for path in [*tabs, *(f"/runs/{run_id}/candidates/{row['number']}/" for row in run["rows"][-1:])]:
                assert browser.get(path).status_code == 200, path


def test_a_backup_made_in_mid_search_is_of_one_moment_and_moves_whole(restored, empty_portal):
    resume_the_paused_search(restored)
    run = restored.post("searches/", example="pi", models="tuner", cycles=1000, concurrency=1, confirm=True)
    restored.run_when(run, lambda now: now["candidates"] > 10)

    first, second = empty_portal.folder / "first.zip", empty_portal.folder / "second.zip"
    assert restored.ask("backup", first)["warnings"] == []
    restored.post(f"runs/{run['id']}/actions/cancel/", confirm=True)
    empty_portal.ask("restore", first)
    empty_portal.ask("doctor", "files")  # as a worker asks, which may start before the web server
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


def upload_as_a_browser(portal, files):
    listing = json.dumps([[path, len(files[path])] for path in sorted(files)])
    content = b"".join(files[path] for path in sorted(files))
    checked(portal.api.post("experiments/", data={"listing": listing}, files={"file": ("sent", content)}))


@pytest.mark.slow
def test_a_portal_that_is_restored_into_a_bucket_works_from_it_and_backs_it_up(empty_portal, bucket):
    snapshot, folder = max(SNAPSHOTS.glob("*.zip")), empty_portal.folder
    empty_portal.environment |= bucket.create()
    large = random.Random(0).randbytes(20 * MB)  # S3 takes it in several parts

    with serving_from(snapshot, empty_portal) as portal:
        assert told_by(portal) == portal.told
        resume_the_paused_search(portal)
        portal.ask("init", "task")
        (folder / "task/large").write_bytes(large)
        portal.ask("evaluate", "task")
        upload_as_a_browser(portal, TASK | {"large": large[1:], "empty": b""})
        checkpoint(folder / "run", 1, program("seed", 1, 0), program("child", 2, 1, parent_id="seed"))
        assert [run["candidates"] for run in portal.ask("ingest", "run")] == [2]
        portal.ask("backup", "first.zip")

    portal.environment["SKERRY_FILES"] += "-moved"
    portal.ask("restore", "first.zip", "--yes")
    portal.ask("backup", "second.zip")

    assert files_in(snapshot).items() < files_in(folder / "first.zip").items()
    assert files_in(folder / "first.zip") == files_in(folder / "second.zip")
    assert {zlib.crc32(large), zlib.crc32(large[1:])} < set(files_in(folder / "second.zip").values())
    assert not (portal.home / "files").exists()


def sql(portal, statement):
    script = (
        "from django.db import connection as c; c = c.cursor(); c.execute({!r}); print(list(c.fetchall()))"
    )
    done = portal.command("manage", "shell", "-v", 0, "-c", script.format(statement))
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
