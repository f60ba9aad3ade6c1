import os
import subprocess
import sys
import time

import pytest

from portal import housekeeping
from portal.housekeeping import cache_folder

DAY = 24 * 3600


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("SKERRY_HOME", str(tmp_path))
    return tmp_path


def aged(path, days, *, folder=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    if folder:
        (path / "bin").mkdir(parents=True, exist_ok=True)
    else:
        path.touch()
    os.utime(path, (time.time() - days * DAY,) * 2)
    return path


def test_what_is_old_goes_and_the_rest_stays(home, caplog):
    with subprocess.Popen(["true"]) as ended:
        pass
    blob = home / "files/ab" / ("ab" * 32)
    old = [
        aged(home / "broker/waiting/1_a.evaluate.msg", 1),
        aged(home / "broker/waiting/1_a.evaluate.draft", 1),
        aged(blob.with_suffix("." + "0" * 32), 2),
        aged(cache_folder("scratch") / "skerry-abc", 2, folder=True),
        aged(cache_folder("slots") / f"{ended.pid}-abc", 0, folder=True),
        aged(cache_folder("environments") / "unused", 31, folder=True),
        aged(home / "cache/departed", 31, folder=True),
    ]
    wanted = [
        aged(home / "broker/waiting/2_b.evaluate.msg", 0),
        aged(blob, 1000),
        aged(blob.with_suffix("." + "1" * 32), 0),
        aged(cache_folder("scratch") / "upload", 0),
        aged(cache_folder("slots") / f"{os.getpid()}-abc", 40, folder=True),
        aged(cache_folder("environments") / "recent", 29, folder=True),
        aged(home / "cache/neighbour", 1, folder=True),
    ]
    aged(cache_folder("slots").parent, 31, folder=True)

    housekeeping.tidy()

    assert [path for path in old + wanted if path.exists()] == wanted
    assert caplog.messages == []


def test_an_old_environment_stays_while_a_sandbox_runs_in_it():
    environment = aged(cache_folder("environments") / "warm", 31, folder=True)
    waiting = [environment / "bin/python", "-c", "import sys; print(flush=True); sys.stdin.read()"]
    waiting[0].symlink_to(sys.executable)

    with subprocess.Popen(waiting, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as sandbox:
        sandbox.stdout.readline()
        housekeeping.tidy()

    assert environment.exists()
