"""The harness in brief, on the stack that the suite is running on."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import missing
from tests.servers import PostgreSQL

# Left out are those that take long by nature: a lease must run out, or a launch in doubt waits for a minute.
FAULTS = ["kill search worker", "kill evaluate worker", "kill scheduler", "kill web", "empty broker"]
FAULTS += ["restart broker", "restart database", "fill disk", "repeat messages"]


@pytest.mark.skipif(sys.platform != "linux", reason="the harness needs Linux")
@pytest.mark.timeout(600)
def test_every_kind_of_work_survives_a_burst_of_faults(tmp_path):
    stack = "shared" if os.environ.get("DATABASE_URL") else "embedded"
    if stack == "shared" and not (PostgreSQL.programs() and shutil.which("redis-server")):
        missing("PostgreSQL's or Redis's server program")
    options = ["--stack", stack, "--faults", "9", "--burst", "9", "--length", "8", "--bound", "inf"]
    options += ["--report", tmp_path / "report.json", *(f"--only={name}" for name in FAULTS)]

    done = subprocess.run(
        [sys.executable, "-m", "tests.faults", *options],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    assert {*report["inflicted"], *report["skipped"]} == set(FAULTS)
    assert report["totals"]["candidates seen early and checked again"] > 50
