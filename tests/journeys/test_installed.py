"""Skerry outside its checkout. These tests fetch packages, so they run in CI or when asked for."""

import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from uv import find_uv_bin

CHECKOUT = Path(__file__).resolve().parents[2]

pytestmark = pytest.mark.skipif(
    not os.environ.get("CI") or bool(os.environ.get("DATABASE_URL")),
    reason="installs from the package index: set CI=true, with no DATABASE_URL",
)


def uv(*arguments):
    subprocess.run([find_uv_bin(), "--quiet", *map(str, arguments)], check=True)


@pytest.mark.parametrize("source", ["wheel", "git"])
@pytest.mark.slow
def test_the_demo_runs_with_its_examples_templates_and_static_files(empty_portal, tmp_path, source):
    package = f"git+{CHECKOUT.as_uri()}"
    if source == "wheel":
        uv("build", "--wheel", "--out-dir", tmp_path, CHECKOUT)
        [package] = tmp_path.glob("*.whl")
    uv("venv", "--python", sys.executable, tmp_path / "venv")
    uv(
        "pip",
        "install",
        "--python",
        tmp_path / "venv",
        "--constraint",
        CHECKOUT / "requirements.txt",
        package,
    )
    empty_portal.program = tmp_path / "venv" / "bin" / "skerry"

    portal = empty_portal.start("--demo")

    [run] = portal.get("runs/")["results"]
    portal.run_when(run, lambda now: now["best_number"])
    with httpx.Client(base_url=portal.url, follow_redirects=True, trust_env=False, timeout=60) as browser:
        browser.get(portal.first_link)
        pages = "".join(
            browser.get(path).raise_for_status().text for path in (run["url"], "/experiments/new/")
        )
        assets = set(re.findall(r'"(/static/[^"]+)"', pages))
        assert {"/static/runs/charts.js", "/static/portal/portal.css"} <= assets
        assert {browser.get(asset).status_code for asset in assets} == {200}
