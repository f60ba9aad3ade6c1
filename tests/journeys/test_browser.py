import itertools
import re

import pytest
from playwright.sync_api import expect

from tests.factories import write_experiment

expect.set_options(timeout=60_000)


def test_a_researcher_connects_uploads_launches_and_sees_the_score_rise(page, model_server, tmp_path):
    folder = write_experiment(tmp_path / "浏览器")
    (folder / ".env").write_text("KEY=1")
    values = itertools.count(2)
    model_server.reply = lambda body: f"```python\nX = {100 - 100 / next(values)}\n```"
    model_server.delay = 0.2

    page.get_by_role("link", name="Connections").click()
    page.get_by_role("link", name="New connection").first.click()
    page.get_by_label("Kind").select_option("openai")
    page.get_by_label("Name").fill("Loopback")
    page.get_by_label("Address").fill(model_server.url)
    page.get_by_label("Key").fill(model_server.key)
    page.get_by_role("button", name="Save").click()
    page.get_by_role("button", name="Test").click()
    expect(page.get_by_text("Connected.")).to_be_visible()
    connection = page.url.split("/")[-2]

    page.goto("/experiments/new/")
    page.get_by_label("Folder", exact=True).set_input_files(folder)
    page.get_by_role("button", name="Upload").click()
    expect(page.get_by_text("Left out of the upload: .env")).to_be_visible()
    page.get_by_role("link", name="Launch…").click()
    expect(page.get_by_text("comes to 10 candidates")).to_be_visible()
    page.get_by_label("Model", exact=True).select_option(f"{connection}:stub")
    page.get_by_label("Candidates").fill("100000")
    page.get_by_label("Concurrency").fill("1")
    page.get_by_role("button", name="Launch").click()

    best = page.locator("#best-score")
    expect(best).to_have_text(re.compile(r"\d"))
    first = best.inner_text()
    expect(best).not_to_have_text(first)
    assert float(best.inner_text()) > float(first)
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("#state")).to_have_text("Cancelled")
    assert page.evaluate("Chart.getChart(document.querySelector('canvas')).data.datasets[0].data.length") > 1

    with page.expect_download() as download:
        page.get_by_label("N", exact=True).fill("1")
        page.get_by_role("button", name="Download rank N").click()
    x = float(download.value.path().read_text().removeprefix("X = "))
    assert x - 100 == pytest.approx(float(best.inner_text()))
    page.locator("#leaderboard a").first.click()
    for heading in ("init.py", "Changes to", "Evaluation", "Call to stub"):
        expect(page.get_by_role("heading", name=heading)).to_be_visible()


def test_an_upload_asks_among_several_configs(page, tmp_path):
    write_experiment(tmp_path / "both" / "near", seed="X = 99\n")
    write_experiment(tmp_path / "both" / "far", seed="X = 0\n")

    page.goto("/experiments/new/")
    page.get_by_label("Folder", exact=True).set_input_files(tmp_path / "both")
    page.get_by_role("button", name="Upload").click()
    page.get_by_label("Config file").select_option("both/near/config.yaml")
    page.get_by_role("button", name="Upload").click()
    page.get_by_role("button", name="Test the seed").click()

    expect(page.get_by_role("heading", name="init.py scores -1.0")).to_be_visible()


def test_an_experiment_is_written_in_the_browser_from_the_template(page):
    page.goto("/experiments/new/")
    page.get_by_label("Name", exact=True).fill("Typed here")
    page.get_by_role("button", name="Create").click()
    page.get_by_role("link", name="init.py").click()
    page.get_by_role("link", name="Edit").click()
    page.get_by_label("Content", exact=True).fill("raise ValueError('unfinished')")
    page.get_by_role("button", name="Save as a new version").click()
    expect(page.get_by_text("Edited init.py")).to_be_visible()
    page.get_by_role("button", name="Test the seed").click()

    expect(page.get_by_text("ValueError: unfinished").first).to_be_visible()
