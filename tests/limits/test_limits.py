import subprocess
import sys
from pathlib import Path


def test_each_limit_set_low_holds_on_both_sides_and_no_bomb_goes_off():
    command = [sys.executable, "-m", "tests.limits", "--small"]

    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
