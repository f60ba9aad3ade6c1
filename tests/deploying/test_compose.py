"""One deployment, made by the commands in docker-compose.yml. The last tests change it for good."""

import contextlib
import hashlib
import json
import re
import shutil
import subprocess
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
import psycopg
import pytest
import redis
from cryptography.fernet import Fernet

from fleet.sandbox.machine import kernel
from tests.conftest import missing
from tests.deploying.bucket import Bucket
from tests.deploying.composition import PUBLIC_URL, Composition, TlsProxy, check_out, compose_config
from tests.factories import write_experiment
from tests.fakes.oidc import IdentityProvider
from tests.ingest.peers import checkpoint, program
from tests.live import Portal, alive, checked, eventually

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def provider():
    with IdentityProvider() as provider:
        yield provider


@pytest.fixture(scope="module", autouse=True)
def bucket(tmp_path_factory):
    """Started first, so that it is up by the time it is wanted."""
    if not shutil.which("weed"):
        yield None
        return
    with contextlib.closing(Bucket(tmp_path_factory.mktemp("bucket"))) as bucket:
        yield bucket


@pytest.fixture(scope="module")
def stack(tmp_path_factory, provider):
    settings = {
        "SKERRY_PUBLIC_URL": PUBLIC_URL,
        "SKERRY_OIDC_ISSUER": provider.address,
        "SKERRY_OIDC_CLIENT_ID": provider.client_id,
        "SKERRY_OIDC_CLIENT_SECRET": provider.client_secret,
        "SKERRY_OIDC_DOMAINS": "lab.test",
        "SKERRY_MAX_ANONYMOUS_REQUESTS": 3,
        "SKERRY_EVALUATION_SLOTS": 1,
        "SKERRY_SANDBOX": "off" if kernel().lacks else "on",
    }
    with contextlib.closing(Composition(tmp_path_factory.mktemp("compose"), settings)) as stack:
        stack.up()
        yield stack


def visitor(stack, address="192.0.2.1"):
    return httpx.Client(base_url=PUBLIC_URL, transport=TlsProxy(stack.port, address), timeout=60)


def on_machine(stack):
    """The command line of an operator in the web container."""
    portal = Portal(stack.folder, {})
    portal.environment = stack.environment("web")
    return portal


def rows(stack, query):
    with psycopg.connect(stack.environment("web")["DATABASE_URL"]) as connection:
        return connection.execute(query).fetchall()


def test_the_file_has_no_secrets_of_its_own_and_those_made_for_it_are_never_replaced(tmp_path):
    (check_out(tmp_path) / ".env").touch()

    assert "run scripts/make-env" in compose_config(tmp_path).stderr
    assert subprocess.run([tmp_path / "scripts/make-env"], capture_output=True).returncode == 1
    assert (tmp_path / ".env").read_text() == ""


def test_every_service_is_unprivileged_and_healthy_and_only_the_web_port_is_published(stack):
    assert [name for name, service in stack.services.items() if "ports" in service] == ["web"]
    assert "127.0.0.1" in str(stack.services["web"]["ports"])
    assert (stack.folder / ".env").stat().st_mode & 0o077 == 0
    assert re.search(r"^USER [1-9]\d*$", (stack.folder / "Dockerfile").read_text(), re.MULTILINE)
    eventually(lambda: rows(stack, "SELECT 1 FROM portal_worker"))
    for name, service in stack.services.items():
        assert service["cap_drop"] == ["ALL"]
        assert "build" in service or service["user"] == name
    eventually(lambda: rows(stack, "SELECT 1 FROM portal_lease WHERE name LIKE 'scheduler:%'"))
    with ThreadPoolExecutor() as pool:
        list(pool.map(stack.wait_until_healthy, stack.services))


def test_behind_a_tls_proxy_djangos_checks_pass_and_nothing_is_served_without_tls(stack):
    checked = stack.run_in("web", "skerry", "manage", "check", "--deploy", "--fail-level", "WARNING")
    assert "no issues (0 silenced)" in checked.stdout, checked.stderr

    page = visitor(stack).get("/login/")
    assert "Secure" in page.headers["Set-Cookie"]
    assert "max-age=31536000" in page.headers["Strict-Transport-Security"]
    assert visitor(stack).get("http://skerry.test/login/").headers["Location"] == f"{PUBLIC_URL}/login/"


def test_web_processes_count_requests_together_by_the_address_that_the_proxy_saw(stack):
    def ask(number):
        claim = {"X-Forwarded-For": f"198.51.100.{number}"}
        return visitor(stack, "192.0.2.7").get("/api/v1/", headers=claim).status_code

    with ThreadPoolExecutor(6) as pool:
        statuses = list(pool.map(ask, range(18)))

    with redis.Redis.from_url(stack.environment("web")["REDIS_URL"]) as client:
        counts = [int(client.get(key)) for key in client.keys("*192.0.2.7*")]  # two, if a minute ended
    assert sum(counts) == 18
    assert statuses.count(200) == sum(min(3, count) for count in counts)
    assert set(statuses) == {200, 429}


def sign_in(stack, provider, **claims):
    provider.person = {"email": "ada@lab.test", "email_verified": True, **claims}
    browser = visitor(stack)
    link = re.search(r'href="([^"]+)">Use single sign-on', browser.get("/login/?next=/tokens/").text)[1]
    return browser, browser.get(link, follow_redirects=True)


def test_single_sign_on_makes_a_new_account_that_sees_no_team_until_it_is_added(stack, provider):
    browser, landed = sign_in(stack, provider, sub="1", preferred_username="admin")

    assert landed.url == f"{PUBLIC_URL}/tokens/"
    assert browser.get("/api/v1/teams/").json()["results"] == []
    [(name, is_site_admin)] = rows(stack, "SELECT username, is_superuser FROM portal_user WHERE id > 1")
    assert (name != "admin", is_site_admin) == (True, False)

    stack.portal.post("teams/1/members/", username=name, role="viewer")
    again, _ = sign_in(stack, provider, sub="1", preferred_username="renamed")
    namesake, _ = sign_in(stack, provider, sub="2", preferred_username=name)

    assert len(again.get("/api/v1/teams/").json()["results"]) == 1
    assert namesake.get("/api/v1/teams/").json()["results"] == []


@pytest.mark.parametrize(
    ("claims", "reason"),
    [
        ({"email": "eve@elsewhere.test"}, "only verified addresses at lab.test"),
        ({"email_verified": False}, "only verified addresses at lab.test"),
        ({"aud": "another-client"}, "did not complete"),
        ({"exp": 1}, "did not complete"),
    ],
)
def test_single_sign_on_refuses(stack, provider, claims, reason):
    browser, landed = sign_in(stack, provider, sub="3", **claims)

    assert reason in landed.text
    assert browser.get("/api/v1/teams/").status_code == 401


def test_single_sign_on_refuses_a_deactivated_account_and_a_callback_that_it_did_not_ask_for(stack, provider):
    sign_in(stack, provider, sub="4", preferred_username="leaver")
    rows(stack, "UPDATE portal_user SET is_active = false WHERE username = 'leaver' RETURNING id")

    assert "has been deactivated" in sign_in(stack, provider, sub="4")[1].text
    unasked = visitor(stack).get("/oidc/callback/?code=1&state=1", follow_redirects=True)
    assert "did not complete" in unasked.text


def test_a_run_waits_for_its_label_and_a_stopped_worker_hands_it_over_with_no_call_lost(
    stack, model_server, tmp_path
):
    portal, called, may_answer = stack.portal, threading.Event(), threading.Event()

    def reply(body):
        called.set()
        may_answer.wait(90)
        return f"```python\nX = {len(model_server.requests) + 10}\n```"

    model_server.reply = reply
    folder = write_experiment(tmp_path / "labelled", options="worker_label: gpu, concurrency: 1")
    options = ["--model", "stub", "--base-url", model_server.url, "--max-candidates", 3]
    with ThreadPoolExecutor() as pool:
        launch = pool.submit(portal.command, "run", folder, *options, OPENAI_API_KEY=model_server.key)
        try:
            [run] = eventually(lambda: portal.get("runs/")["results"])
            eventually(lambda: "worker labelled gpu" in str(portal.get(f"runs/{run['id']}/events/")))
            assert portal.candidates(run) == []

            stack.start("worker", name="gpu", settings={"SKERRY_WORKER_LABELS": "gpu"})
            stack.wait("gpu", called.is_set)
            leaving = stack.running.pop("worker")
            leaving.terminate()
            eventually(lambda: rows(stack, "SELECT labels FROM portal_worker") == [(["gpu"],)])
        finally:
            may_answer.set()
        assert leaving.wait(60) == 0

        assert "worker labelled gpu" in launch.result().stderr
    run = portal.ended(run)
    assert (run["state"], run["candidates"], len(model_server.requests)) == ("completed", 4, 3)


WAITING_EVALUATOR = """
import os, subprocess

def evaluate(path):
    while not os.path.exists({flag!r}):
        subprocess.run(["sleep", "0.1"])
    return {{"combined_score": 7}}
"""


def test_an_evaluation_that_outlasts_the_grace_is_freed_unscored_and_done_by_another_worker(stack, tmp_path):
    (gate := tmp_path / "gate").mkdir()
    evaluator = WAITING_EVALUATOR.format(flag=str(gate / "open"))
    folder = write_experiment(tmp_path / "slow", evaluator=evaluator, options="worker_label: slow")
    with Path(shutil.make_archive(str(folder), "zip", folder)).open("rb") as file:
        version = checked(stack.portal.api.post("experiments/", files={"file": file}))
    path = f"experiments/{version['experiment']}"
    checked(stack.portal.api.put(f"{path}/grant/", json={"read_paths": str(gate)}))
    job, labelled = stack.portal.post(f"{path}/evaluations/"), {"SKERRY_WORKER_LABELS": "slow"}
    stack.start("worker", "--queues", "evaluate", "--grace", 0.2, name="leaving", settings=labelled)

    def evaluating():
        with contextlib.suppress(psutil.NoSuchProcess):
            family = psutil.Process(stack.running["leaving"].pid).children(recursive=True)
            return "sleep" in [process.name() for process in reversed(family)] and family

    family, leaving = eventually(evaluating), stack.running.pop("leaving")
    leaving.terminate()

    assert leaving.wait(60) == 0
    assert rows(stack, f"SELECT lease_id, outcome FROM fleet_job WHERE id = {job['id']}") == [(None, None)]
    eventually(lambda: not alive(family))
    (gate / "open").touch()
    stack.start("worker", "--queues", "evaluate", name="relief", settings=labelled)
    assert eventually(lambda: stack.portal.get(f"{path}/evaluations/{job['id']}/")["outcome"])["score"] == 7


def test_the_key_is_rotated_while_the_portal_runs(stack):
    stack.portal.post("connections/", kind="openai", name="To rotate", key="sk-rotated")
    old, new = stack.environment("web")["SKERRY_ENCRYPTION_KEY"], Fernet.generate_key().decode()

    rotation = on_machine(stack).ask("rotate-key", SKERRY_ENCRYPTION_KEY=f"{new},{old}")

    [(stored,)] = rows(stack, "SELECT encrypted_key FROM portal_connection WHERE name = 'To rotate'")
    assert (Fernet(new).decrypt(stored), rotation["unreadable"]) == (b"sk-rotated", [])
    on_machine(stack).ask("rotate-key", SKERRY_ENCRYPTION_KEY=f"{old},{new}")  # for the tests below


@pytest.fixture(scope="module")
def on_s3(stack, bucket):
    """Moves the deployment to a bucket. Returns the settings that do so."""
    if not bucket:
        missing("SeaweedFS")
    settings = bucket.create()
    assert set(stack.stop_all_but("postgres", "redis", "scheduler")) == {0}
    stack.start("web", name="s3-web", settings=settings)
    stack.portal = stack.wait_for_web("s3-web")
    stack.start("worker", "--queues", "control,ingest,evaluate", name="s3-worker", settings=settings)
    return settings


def test_a_worker_fetches_files_from_a_bucket(stack, bucket, on_s3, tmp_path):
    portal, folder = stack.portal, write_experiment(tmp_path / "remote")

    assert portal.ask("evaluate", folder)["score"] == -98.5
    digest = hashlib.sha256((folder / "evaluator.py").read_bytes()).hexdigest()
    assert f"skerry/{digest[:2]}/{digest}" in bucket.contents()
    assert not any(stack.folder.glob("s3-*/files"))
    [experiment] = [it for it in portal.get("experiments/")["results"] if it["name"] == "remote"]
    saved = portal.api.get(f"experiments/{experiment['id']}/file/", params={"path": "init.py"})
    assert saved.text == "X = 1.5\n"


def test_runs_are_imported_through_a_bucket_and_a_backup_takes_its_files(stack, bucket, on_s3, tmp_path):
    checkpoint(folder := tmp_path / "run", 1, program("seed", 1, 0), program("child", 2, 5, parent_id="seed"))

    for way in (folder, shutil.make_archive(str(folder), "gztar", folder)):
        [run] = stack.portal.ask("ingest", way)
        assert (run["candidates"], run["best_score"], run["damaged"]) == (2, 2, 0)
    eventually(lambda: not any("archives/" in key for key in bucket.contents()))
    on_machine(stack).ask("backup", tmp_path / "backup.zip", **on_s3)

    kept = {key.replace("skerry/", "files/") for key in bucket.contents() if key.count("/") == 2}
    assert any("mirrors/" in name for name in kept)
    with zipfile.ZipFile(tmp_path / "backup.zip") as backup:
        assert kept <= set(backup.namelist())


def test_every_log_line_is_json_and_holds_no_secret(stack):
    secrets = re.findall(
        r"^\w+_(?:PASSWORD|KEY|SECRET)=(.+)", (stack.folder / ".env").read_text(), re.MULTILINE
    )
    assert len(secrets) == 5

    for log in {path.stem for path in stack.folder.glob("*.log")} - {"postgres", "redis"}:
        lines = [json.loads(line) for line in stack.log(log).splitlines()]
        assert lines
        assert all(line.keys() >= {"time", "level", "logger", "message"} for line in lines)
        assert [line for line in lines if line["level"] == "ERROR"] == []
        assert not any(secret in stack.log(log) for secret in secrets)


def test_without_redis_the_portal_is_alive_and_answers_but_is_not_ready(stack):
    stack.stop_all_but("postgres", "redis", "web", "s3-web")
    stack.stop_all_but("postgres", "web", "s3-web")

    assert stack.portal.get("teams/")["results"]
    assert visitor(stack).get("/healthz").status_code == 200
    unready = visitor(stack).get("/readyz")
    assert unready.status_code == 503
    assert unready.json()["checks"] == {"database": "ok", "broker": "problem", "files": "ok"}
