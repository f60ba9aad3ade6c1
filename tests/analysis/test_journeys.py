"""A real portal, whose worker summarises an imported run, in a real browser."""

import re

import pytest
from playwright.sync_api import expect

from tests.ingest.peers import Shinka
from tests.live import eventually

expect.set_options(timeout=60_000)

MARKUP = '"></div></script><img src=x onerror=alert(1)>\x00'
SIZE = 400


def write_run(folder, size, text):
    """Each even candidate improves on the even one before it. The odd ones are dead ends."""
    folder.mkdir()
    shinka = Shinka(folder)
    shinka.database.execute("BEGIN")
    for number in range(size):
        parent = f"{folder.name}{(number - 1) // 2 * 2}" if number else None
        said = {"system_msg": text, "content": text, "cost": 0.5}
        facts = {"model_name": text, "patch_type": "diff", "stderr_log": text, "llm_result": said}
        shinka.add(f"{folder.name}{number}", parent, number * (number % 2 == 0), number % 4 != 1, **facts)
    shinka.database.execute("ALTER TABLE programs ADD public_metrics")
    shinka.database.execute(
        "UPDATE programs SET public_metrics = json_object(?, generation)", [text.rstrip("\0")]
    )
    shinka.database.execute(
        "UPDATE programs SET code = ? WHERE generation = ?", [text + "x" * 10**6, size - 2]
    )
    shinka.database.execute("COMMIT")
    shinka.database.close()
    return folder


@pytest.fixture(scope="module")
def runs(portal, tmp_path_factory):
    root = tmp_path_factory.mktemp("insight")
    [hostile] = portal.ask("ingest", write_run(root / "hostile", SIZE, MARKUP))
    [plain] = portal.ask("ingest", write_run(root / "plain", 10, "plain"))
    return hostile["id"], plain["id"]


@pytest.fixture
def page(page):
    problems = []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("dialog", lambda dialog: problems.append(dialog.message))
    yield page
    assert problems == []


def click_point(page, label, number):
    canvas = page.locator("canvas").first
    position = canvas.evaluate(
        """(canvas, [label, number]) => {
            const chart = Chart.getChart(canvas);
            const series = chart.data.datasets.findIndex((each) => each.label.startsWith(label));
            const index = chart.data.datasets[series].data.findIndex((point) => point.number === number);
            const { x, y } = chart.getDatasetMeta(series).data[index];
            return { x, y };
        }""",
        [label, number],
    )
    canvas.click(position=position)


def test_the_path_to_the_best_is_walked_by_keyboard_and_by_chart(page, runs):
    page.goto(f"/runs/{runs[1]}/")
    page.get_by_role("link", name="Lineage").click()
    expect(page.locator("#place")).to_have_text(re.compile(r"Step 5 of 5 to\s+the best"))

    for key, number in [("ArrowLeft", 6), ("Shift+ArrowLeft", 4), ("s", 0), ("ArrowRight", 2)]:
        page.wait_for_load_state()
        page.keyboard.press(key)
        expect(page.get_by_role("heading", name=f"Candidate {number}")).to_be_visible()
    page.reload()
    expect(page.locator("#detail .gi").last).to_have_text("+# plain2")

    click_point(page, "Others", 3)
    expect(page.locator("#place")).to_have_text(re.compile(r"Step 3 of 3 to\s+#3"))


def test_runs_are_picked_and_overlaid_and_a_click_opens_the_candidate(page, runs):
    page.goto(f"/runs/{runs[1]}/?x=cost")
    click_point(page, "Best", 4)
    page.wait_for_url(f"**/runs/{runs[1]}/candidates/4/")

    page.goto(f"/runs/{runs[1]}/")
    page.get_by_role("link", name="Compare with other runs").click()
    page.get_by_label(re.compile(rf"^\s*{runs[0]}: ")).check()
    page.get_by_role("button", name="Compare").click()
    page.get_by_role("link", name="Cost", exact=True).click()
    page.wait_for_url("**x=cost")

    expect(page.locator("#setup .gd").last).to_have_text("-plain")
    expect(page.locator("#winners h2")).to_have_text([re.compile("#8,"), re.compile(f"#{SIZE - 2},")])
    click_point(page, f"{runs[0]}:", 200)
    page.wait_for_url(f"**/runs/{runs[0]}/candidates/200/")


def test_hostile_text_stays_text_and_pages_fit_a_phone(page, runs):
    page.set_viewport_size({"width": 390, "height": 800})
    tabs = [f"/runs/{runs[0]}/{tab}/" for tab in ("lineage", "analysis", "metrics")]

    for path in [*tabs, f"/compare/?runs={runs[0]},{runs[1]}"]:
        response = page.goto(path)

        assert "<img src=x" in page.locator(".sk-page").text_content(), path
        assert page.locator(".sk-page img").count() == 0, path
        assert page.evaluate("document.documentElement.scrollWidth") <= 390, path
        assert page.evaluate("Chart.getChart(document.querySelector('canvas')).data.datasets.length"), path
        assert len(response.body()) < 300_000, path


def test_commands_analyse_and_compare(portal, runs):
    found = portal.ask("analyse", runs[0])
    assert (found["yields"]["covered"], found["failures"]["count"]) == (SIZE, SIZE // 4)

    assert re.search(r"diff +10 +7 +4 +5 +8\.0 +\$5\.00\n", portal.command("analyse", runs[1]).stdout)
    assert "-plain\n" in portal.command("compare", runs[1], runs[0]).stdout


def test_a_worker_saves_the_summaries_of_a_long_run(portal, runs):
    code = f"from runs.models import Run; print(Run.objects.get(pk={runs[0]}).summarised)"

    eventually(lambda: int(portal.command("manage", "shell", "-v", "0", "-c", code).stdout))
