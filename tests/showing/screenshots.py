"""Follows docs/tutorial.md in a new portal, and saves its pictures. Run by scripts/screenshots."""

import io
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from tests.live import installation

DOCS = Path(__file__).parents[2] / "docs"
CANDIDATES = 240


def save(page, name, height):
    page.set_viewport_size({"width": 1280, "height": height})
    page.mouse.move(0, 0)
    page.wait_for_timeout(1500)  # for the charts to take their new size
    picture = Image.open(io.BytesIO(page.screenshot()))
    picture.quantize(128, Image.Quantize.FASTOCTREE).save(DOCS / f"{name}.png", optimize=True)


def follow_the_tutorial(portal, page):
    page.goto(portal.first_link)
    save(page, "welcome", 600)

    page.get_by_role("button", name="Run the circle packing example").click()
    page.locator("#best-score").wait_for()
    [first] = portal.get("runs/")["results"]
    portal.post(f"runs/{first['id']}/actions/budget/", max_candidates=CANDIDATES, confirm=True)
    page.locator("#state", has_text="Completed").wait_for()
    page.reload()
    save(page, "run", 900)

    page.get_by_role("link", name="Lineage").click()
    page.wait_for_url("**/lineage/")
    save(page, "lineage", 760)

    second = portal.post(
        "experiments/1/launch/", model="tuner", name="Another seed", seed=7, max_candidates=CANDIDATES
    )
    page.goto(f"{portal.url}/runs/{second['id']}/")
    page.locator("#state", has_text="Completed").wait_for()
    page.goto(f"{portal.url}/compare/?runs={first['id']}&runs={second['id']}")
    save(page, "compare", 760)


if __name__ == "__main__":
    with (
        tempfile.TemporaryDirectory() as folder,
        installation(Path(folder)) as portal,
        sync_playwright() as driver,
    ):
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        page = browser.new_page(color_scheme="light")
        page.set_default_timeout(600_000)
        follow_the_tutorial(portal.start(), page)
