"""A newcomer's portal, with the example plugin really installed beside it."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect
from uv import find_uv_bin

from tests.conftest import _runnable
from tests.live import eventually, installation

EXAMPLE = Path(__file__).resolve().parents[2] / "examples" / "skerry-hill-climb"

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """In a folder of its own, so that no other test's portal finds it."""
    target = tmp_path_factory.mktemp("site-packages")
    options = ["--offline", "--no-cache", "--no-deps", "--python", sys.executable, "--target", target]
    subprocess.run([find_uv_bin(), "--quiet", "pip", "install", *options, EXAMPLE], check=True)
    return target


@pytest.fixture(scope="module")
def portal(tmp_path_factory, installed, migrate):
    with installation(tmp_path_factory.mktemp("newcomer")) as portal:
        migrate(portal.home / "db.sqlite3")
        portal.environment["PYTHONPATH"] = str(installed)
        yield _runnable(portal).start()
    assert "Traceback" not in portal.log.read_text(), portal.log.read_text()


@pytest.fixture
def page(page):
    errors = []
    page.on("console", lambda line: line.type == "error" and errors.append(line.text))
    yield page
    assert errors == []


def test_a_newcomer_gets_from_an_empty_home_to_a_running_search_in_one_click(page):
    page.get_by_role("button", name="Run the circle packing example").click()

    expect(page.locator("#best-score")).to_have_text(re.compile(r"\d"))
    page.get_by_role("button", name="Pause", exact=True).click()
    page.get_by_role("link", name="Home").click()
    expect(page.locator("#running").get_by_role("img", name="The best score went")).to_be_visible()
    expect(page.locator("#bests")).to_contain_text("Demo")
    page.get_by_role("link", name="Fleet").click()
    expect(page.locator("#workers")).to_contain_text("Listening")
    expect(page.get_by_role("heading", name="Sandbox on")).to_be_visible()


def test_a_plugins_backend_runs_and_its_end_arrives_by_mail_and_webhook(page, portal, mailbox, webhook):
    page.get_by_role("link", name="Alert destinations").click()
    page.get_by_role("link", name="New destination").click()
    page.get_by_label("Name").fill("Mail")
    page.get_by_label("Address").fill(mailbox.url())
    page.get_by_label("Finished").check()
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Send a test").click()
    expect(page.get_by_text("Sent a test to Mail.")).to_be_visible()
    adding = [portal.program, "destinations", "add", "Hook", "--kind", "finished"]
    subprocess.run(adding, input=f"{webhook.url()}\n", text=True, env=portal.environment, check=True)

    page.goto("/runs/new/")
    page.get_by_role("link", name="Climb a hill").click()
    page.get_by_role("button", name="Launch").click()
    expect(page.locator("#state")).to_have_text("Completed")
    assert float(page.locator("#best-score").inner_text()) > -0.1
    run_page = page.url
    page.get_by_role("link", name="Gains").click()
    expect(page.get_by_role("heading", name="What each record gained")).to_be_visible()

    eventually(lambda: any(run_page in message["message"] for message in webhook.received))
    eventually(lambda: any(run_page in mail.get_content() for mail in mailbox.received))
    page.get_by_role("link", name="Alerts").click()
    expect(page.get_by_role("link", name="A climb").first).to_be_visible()
    assert "A climb" in portal.command("overview").stdout
    assert "A climb" in portal.command("alerts", "--kind", "finished").stdout
    assert "evaluate" in portal.command("fleet").stdout
    for destination in portal.ask("destinations", "list"):
        portal.ask("destinations", "remove", destination["id"])


def test_a_plugins_endpoint_launches_and_its_reader_imports(portal, tmp_path):
    lines = [json.dumps({"step": x, "x": x, "score": -abs(x - 2)}) + "\n" for x in range(4)]
    (tmp_path / "climb.jsonl").write_text("".join(lines))
    (tmp_path / "done").touch()

    launched = portal.ended(portal.post("climbs/", name="By API", steps=45))
    [imported] = portal.ask("ingest", tmp_path)

    assert (launched["backend"], launched["state"], launched["candidates"]) == ("hill-climb", "completed", 45)
    assert (imported["backend"], imported["state"], imported["best_number"]) == ("climb-log", "completed", 2)


@pytest.mark.parametrize(
    ("file", "right", "wrong", "verb", "said"),
    [
        ("apps.py", '"gains"', '"log"', "serve", "failed in ready.*Two plugins.*'log'; the first is 'runs'"),
        ("pages.py", "urlpatterns", "patterns", "serve", "has broken URLs"),
        ("tasks.py", "import backend", "import nothing", "worker", r"has broken tasks.*tasks.py, line 2"),
    ],
)
def test_a_broken_plugin_stops_the_start_by_name(
    installed, fresh_portal, tmp_path, file, right, wrong, verb, said
):
    broken = shutil.copytree(installed, tmp_path / "broken", ignore=shutil.ignore_patterns("__pycache__"))
    source = broken / "skerry_hill_climb" / file
    source.write_text(source.read_text().replace(right, wrong))

    done = fresh_portal.command(verb, *["--port", "0"] * (verb == "serve"), PYTHONPATH=os.fspath(broken))

    assert done.returncode == 1
    assert re.search(f"The plugin 'hill-climb' {said}", done.stderr), done.stderr
    assert "Traceback" not in done.stderr
