"""The three ways in and `skerry view`, against real portals."""

import json
import re
import shutil
import signal
import subprocess

import httpx
import pytest

from tests.ingest.peers import checkpoint, program, traced
from tests.live import SKERRY, eventually


@pytest.fixture
def growing(tmp_path):
    """An OpenEvolve run with a seed, and a way to add to it."""
    run = tmp_path / "运行" / "growing"
    checkpoint(run, 0, program("seed", 0.5, 0))

    def grow(number):
        with (run / "evolution_trace.jsonl").open("ab") as trace:
            trace.write(traced(program(f"child-{number}", number, number, parent_id="seed")))

    return run, grow


def sources(portal, feed):
    return portal.get(f"imports/{feed['id']}/sources/")["results"]


def snapshot(folder):
    return {path: (path.stat().st_mtime_ns, path.stat().st_size) for path in [folder, *folder.rglob("*")]}


def test_the_command_imports_each_run_once_and_writes_nothing(portal, shared, tmp_path):
    for name in ("openevolve", "shinka"):
        shutil.copytree(shared / "samples" / name, tmp_path / "runs" / name)
    before = snapshot(tmp_path / "runs")

    runs = portal.ask("ingest", tmp_path / "runs")

    for run in runs:
        expected = json.loads((tmp_path / "runs" / run["name"] / "expected.json").read_text())
        assert (run["candidates"], run["best_score"]) == (
            expected["distinct_candidates"],
            expected["best_score"],
        )
    assert [run["backend"] for run in runs] == ["openevolve", "shinka"]
    assert [run["id"] for run in portal.ask("ingest", tmp_path / "runs")] == [run["id"] for run in runs]
    assert snapshot(tmp_path / "runs") == before


def test_a_folder_without_runs_is_refused_with_the_known_formats(portal, tmp_path):
    assert "OpenEvolve" in portal.refusal("ingest", tmp_path)["msg"]


def test_following_sends_what_is_added_until_interrupted(portal, growing):
    folder, grow = growing
    command = [SKERRY, "ingest", folder, "--follow", "--json"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=portal.environment, **pipes) as follower:
        try:
            run = {"id": int(re.search(r"run (\d+)", follower.stderr.readline())[1])}
            grow(1)
            portal.run_when(run, lambda now: now["candidates"] == 2)
        finally:
            follower.send_signal(signal.SIGINT)
        assert json.loads(follower.stdout.read())["data"][0]["best_score"] == 1


def test_an_archive_is_imported_by_the_command(portal, growing, tmp_path):
    archive = shutil.make_archive(tmp_path / "results", "gztar", growing[0])

    [run] = portal.ask("ingest", archive)

    assert (run["name"], run["candidates"]) == ("results", 1)


def test_a_growing_run_updates_its_page_until_updates_are_paused(page, portal, growing):
    folder, grow = growing
    page.goto("/imports/roots/new/")
    page.get_by_label("Folder").fill(str(folder.parent))
    page.get_by_role("button", name="Follow").click()
    page.get_by_role("link", name="growing").click()
    page.get_by_label("This run").get_by_role("link", name="Candidates").click()
    run = {"id": re.search(r"/runs/(\d+)/", page.url)[1]}

    def row(number):
        return page.locator(f'a[href$="/candidates/{number}/"]').first

    grow(1)
    row(1).wait_for()

    page.clock.install()
    page.reload()
    page.get_by_role("button", name="Pause updates").click()
    grow(2)
    portal.run_when(run, lambda now: now["candidates"] == 3)
    page.clock.run_for(10_000)
    page.evaluate("fetch('/healthz')")
    assert not row(2).is_visible()

    page.get_by_role("button", name="Resume updates").click()
    row(2).wait_for()


def test_a_root_folder_is_added_and_removed_by_the_command(portal, growing):
    [feed, *_] = portal.ask("imports", "--add-root", growing[0])
    eventually(lambda: not portal.get(f"imports/{feed['id']}/")["busy"])

    [feed, *_] = portal.ask("imports", "--remove-root", feed["id"])

    assert not feed["followed"]
    assert portal.get(f"runs/{sources(portal, feed)[0]['run']}/")["candidates"] == 1


def test_view_needs_no_sign_in_and_leaves_nothing(empty_portal, growing, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    opened = tmp_path / "opened"
    variables = {
        "SKERRY_URL": "unusable",
        "DATABASE_URL": "unusable",
        "TMPDIR": str(scratch),
        "BROWSER": f"sh -c 'printf $0 > {opened}' %s",
    }
    command = [SKERRY, "view", growing[0].parent, "--port", "0"]
    environment = empty_portal.environment | variables
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as view:
        try:
            assert "holds 1 run." in view.stdout.readline()
            printed = view.stdout.readline().split()[1]
            for link in (eventually(lambda: opened.exists() and opened.read_text()), printed, printed):
                with httpx.Client(follow_redirects=True, trust_env=False) as browser:
                    listing = browser.get(link)
                    assert "growing" in listing.text
                    assert "New run" not in listing.text
                    assert "skerry_session" not in browser.cookies
            assert httpx.get(printed + "x", trust_env=False).headers["Location"] == "/login/"
        finally:
            view.send_signal(signal.SIGINT)
    assert (view.returncode, list(scratch.iterdir()), empty_portal.home.exists()) == (0, [], False)
