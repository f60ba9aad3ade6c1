import csv
import re
from pathlib import Path

from playwright.sync_api import expect

from tests.factories import write_experiment

expect.set_options(timeout=60_000)


def searched(portal, folder, name):
    return portal.ask("run", folder, "--name", name, "--model", "tuner", "--max-candidates", 6)


def test_a_researcher_finds_marks_takes_away_and_deletes(page, portal, tmp_path):
    errors = []
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    first = searched(portal, write_experiment(tmp_path / "kestrel"), "Kestrel one")
    again = Path(portal.ask("export-winner", first["id"], "--output", tmp_path)["path"])
    second = searched(portal, again, "Kestrel two")
    assert portal.candidates(second)[0]["score"] == first["best_score"]

    page.goto(f"/runs/{first['id']}/candidates/0/")
    page.get_by_role("link", name="Add a note or tags").click()
    page.get_by_label("Note").fill("<b>the baseline</b>")
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Star").click()
    expect(page.get_by_role("button", name="Star")).to_have_attribute("aria-pressed", "true")
    page.goto(f"/runs/{first['id']}/candidates/")
    page.get_by_label("Search").fill("baseline")
    page.keyboard.press("Enter")
    expect(page.locator("#candidates tbody tr")).to_have_text([re.compile("<b>the baseline</b>")])
    with page.expect_download() as download:
        page.get_by_role("link", name="CSV").click()
    [row] = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert (row["number"], row["starred"]) == ("0", "True")

    def tick(*runs):
        page.goto("/runs/run/?q=kestrel")
        for run in runs:
            page.get_by_label(f"Run {run['id']}", exact=True).check()

    tick(first, second)
    with page.expect_response(lambda response: "hx-request" in response.request.headers):
        page.evaluate("document.activeElement.blur()")  # the ticks must outlast a refresh of the rows
    page.get_by_role("button", name="Compare").click()
    expect(page).to_have_url(re.compile(rf"/compare/\?runs={second['id']},{first['id']}$"))
    tick(first)
    page.get_by_role("button", name="Delete…").click()
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_text("Deleted. The space")).to_be_visible()
    assert [run["id"] for run in portal.ask("list", "--search", "kestrel")] == [second["id"]]
    assert errors == []


def test_commands_mark_find_export_archive_and_delete(portal, tmp_path):
    run = searched(portal, write_experiment(tmp_path / "petrel"), "Petrel")["id"]

    portal.ask("note", run, 2, "--star", "--tag", "keep")
    assert [row["number"] for row in portal.ask("candidates", run, "--tag", "keep")] == [2]
    paths = [portal.ask("export", run, "--format", "jsonl", "-o", tmp_path)["path"] for _ in range(2)]
    assert [len(Path(path).read_text().splitlines()) for path in set(paths)] == [7, 7]
    assert "Petrel" in Path(portal.ask("report", run, "-o", tmp_path)["path"]).read_text()
    assert portal.ask("archive", run)[0]["archived"]
    assert "--yes" in portal.refusal("delete", run)["msg"]
    portal.ask("delete", run, "--yes")
    assert portal.ask("audit", "--search", "Petrel")[0]["action"] == "run.remove"


def test_a_newcomer_joins_by_a_link_and_an_owner_changes_their_role(page, browser, portal):
    team = portal.get("teams/")["results"][0]
    link = portal.ask("team", "invite", "--role", "viewer", "--team", team["name"])["url"]

    with browser.new_context() as context:
        guest, errors = context.new_page(), []
        guest.on("console", lambda message: message.type == "error" and errors.append(message.text))
        guest.goto(link)
        guest.get_by_label("User name").fill("newcomer")
        for field in guest.locator("[type=password]").all():
            field.fill("a long pass phrase")
        guest.get_by_role("button", name="Make my account and join").click()
        expect(guest.get_by_text(f"Welcome to {team['name']}")).to_be_visible()
        assert errors == []
    page.goto(f"/teams/{team['id']}/")
    page.get_by_label("Role of newcomer", exact=True).select_option("member")
    page.get_by_role("button", name="Save the role of newcomer").click()

    expect(page.get_by_text("The team is updated.")).to_be_visible()
    assert {"username": "newcomer", "role": "member"} in portal.get(f"teams/{team['id']}/")["members"]
