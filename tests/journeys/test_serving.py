"""Starting, stopping and killing a portal."""

import socket
import stat
import time

import httpx

from tests.factories import write_experiment
from tests.live import alive, eventually


def test_the_demo_improves_and_ctrl_c_leaves_nothing_and_the_next_start_carries_on(empty_portal):
    portal = empty_portal.start("--demo")
    [run] = portal.get("runs/")["results"]
    before = portal.run_when(run, lambda now: now["best_number"])

    with httpx.Client(follow_redirects=True, trust_env=False) as browser:
        assert "Demo: 26 circles" in browser.get(portal.first_link).text
    assert httpx.get(portal.first_link, trust_env=False).headers["Location"] == "/login/"
    assert "Traceback" not in httpx.get(f"{portal.url}/nowhere", trust_env=False).text
    assert {stat.S_IMODE((portal.home / name).stat().st_mode) for name in ("token", "secret.key")} == {0o600}
    assert f"already running at {portal.url}" in portal.command("serve", "--port", 0).stderr
    portal.api.post(f"runs/{run['id']}/actions/cancel/")  # unless it has finished by now
    portal.post(f"runs/{run['id']}/actions/continue/", candidates=100_000)
    processes = portal.processes()

    assert portal.interrupt() == 0
    assert alive(processes) == []
    assert "Traceback" not in portal.log.read_text()
    [stopped] = portal.ask("list")
    assert stopped["candidates"] >= before["candidates"]
    assert portal.ask("status", run["id"])["candidates"] == stopped["candidates"]  # reading resumed nothing

    portal.start("--demo")
    portal.run_when(run, lambda now: now["candidates"] > stopped["candidates"])
    assert portal.get("runs/")["count"] == 1


def test_after_kill_9_a_restart_finishes_with_every_recorded_candidate(fresh_portal, model_server, tmp_path):
    portal = fresh_portal.start()
    model_server.delay = lambda: 0 if len(model_server.requests) < 40 else 3600
    arguments = ["--model", "stub", "--base-url", model_server.url, "--max-candidates", 80, "--no-wait"]
    run = portal.ask("run", write_experiment(tmp_path / "task"), *arguments, OPENAI_API_KEY=model_server.key)
    portal.run_when(run, lambda now: now["candidates"] > 20)
    recorded = portal.candidates(run)

    portal.kill()
    model_server.delay = 0
    portal.start()

    assert portal.ended(run)["state"] == "completed"
    candidates = portal.candidates(run)
    assert candidates[: len(recorded)] == recorded
    assert [candidate["number"] for candidate in candidates] == list(range(81))

    processes = portal.processes()
    portal.process.kill()  # the supervisor alone, this time
    eventually(lambda: not alive(processes))


KILL_A_HOLDER = """
import os, socket, time
from portal.models import Lease
Lease.objects.create(name="held", host=socket.gethostname(), pid={pid}, expires_at="2999-01-01T00:00Z")
os.kill({pid}, 9)
while Lease.objects.filter(name="held").exists():
    time.sleep(0.1)
"""


def test_the_lease_of_a_pool_process_that_died_is_freed_before_it_expires(portal):
    [worker] = [process for process in portal.processes()[0].children() if process.name() == "ingest worker"]
    script = KILL_A_HOLDER.format(pid=eventually(worker.children)[0].pid)

    done = portal.command("manage", "shell", "-c", script)

    assert done.returncode == 0, done.stderr


def test_a_pool_works_on_after_its_idle_processes_are_killed(portal, tmp_path):
    [worker] = [it for it in portal.processes()[0].children() if it.name() == "evaluate worker"]
    task = write_experiment(tmp_path / "task")
    portal.command("evaluate", task)
    time.sleep(2)  # past a slot's lingering, so that one of them is waiting at the pool's queue
    for process in worker.children():
        process.kill()

    assert "-98.5" in portal.command("evaluate", task).stdout


def test_a_command_that_needs_workers_starts_a_portal_and_stop_ends_it(fresh_portal, tmp_path):
    done = fresh_portal.command("evaluate", write_experiment(tmp_path / "task"))

    assert "-98.5" in done.stdout
    assert "Started a portal" in done.stderr
    assert "/sign-in/" not in (fresh_portal.home / "portal.log").read_text()
    assert [fresh_portal.ask("stop")["stopped"] for _ in "12"] == [True, False]


def test_a_taken_port_gets_a_clear_message(fresh_portal):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = fresh_portal.command("serve", "--port", taken.getsockname()[1])

    assert done.returncode == 1
    assert "already in use. Choose another with --port" in done.stderr
