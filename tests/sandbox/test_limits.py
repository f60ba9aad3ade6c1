import secrets
import subprocess
import sys

import pytest

from fleet.sandbox import Limits, machine
from tests.sandbox.conftest import eventually, run, running, seen, use_kernel


@pytest.fixture(params=["this", "oldest", "off"])
def confined(request, monkeypatch):
    return use_kernel(request.param, monkeypatch)


@pytest.fixture
def marker():
    """A length of sleep by which to find a process from outside its namespace."""
    return f"60.{secrets.randbelow(10**9)}"


def detach(marker):
    return f"subprocess.Popen(['sleep', '{marker}'], start_new_session=True); time.sleep(0.1)\n"


def test_no_process_outlives_a_return_or_a_timeout(make_slot, marker):
    slot = make_slot()
    assert run(slot, detach(marker)).valid
    assert not running(marker)

    outcome = run(slot, detach(marker) + "print('so far'); time.sleep(60)", seconds=0.4)

    assert (outcome.error, outcome.output) == ("The evaluation timed out after 0.4 s.", "so far\n")
    assert not running(marker)
    assert run(slot).valid


def test_cancelling_ends_the_evaluation(make_slot, marker):
    slot = make_slot()
    outcome = run(slot, detach(marker) + "time.sleep(60)", cancelled=lambda: bool(running(marker)))
    assert "cancelled" in outcome.error
    assert not running(marker)
    slot.close()
    assert not slot.root.exists()


def test_killing_the_caller_ends_every_process(make_slot, marker):
    slot = make_slot()
    code = detach(marker) + "time.sleep(60)"
    script = f"""
from pathlib import PosixPath
from fleet.sandbox import *
from fleet.sandbox import machine
machine.kernel = lambda: machine.{machine.kernel()!r}
Slot({slot.spec!r}, {slot.root!r}).evaluate({{"p.py": {code!r}}}, "p.py")
"""
    with subprocess.Popen([sys.executable, "-c", script]) as caller:
        started = eventually(lambda: running(marker))
        caller.kill()
    assert started
    assert eventually(lambda: not running(marker) and not running(f"{slot.root}/runner/skerry_runner.py"))


def test_each_limit_stops_its_excess_and_nothing_else(make_slot):
    slot = make_slot(limits=Limits(seconds=20, memory_mb=100, processes=6, file_mb=1, output_bytes=100))
    fork = "for _ in range({}):\n if not os.fork():\n  kept = {}; time.sleep(60)\ntime.sleep({})"

    assert "100 MB of memory" in run(slot, "b'x' * 120_000_000").error
    assert "100 MB of memory" in run(slot, fork.format(3, "b'x' * 40_000_000", 60)).error
    assert "6 processes" in run(slot, fork.format(10, "0", 60)).error
    assert "File too large" in run(slot, "Path('big').write_bytes(bytes(2**21))").error
    assert run(slot, "shared = b'x' * 40_000_000\n" + fork.format(3, "0", 0.2)).valid
    noisy = run(slot, "print('x' * 10**6)")
    assert (noisy.valid, noisy.output) == (True, "x" * 100 + "\n[Output cut at 100 bytes.]")


LOOK = """
    seen = sorted(
        (os.path.relpath(file, top), oct(file.lstat().st_mode), file.is_file() and file.read_text())
        for top in (Path(), Path(path).parent, Path.home())
        for file in top.rglob("*")
        if not file.is_relative_to(Path.home()) or file.parent == Path.home()
    ), STATE, OPENED.read()
"""
CHANGES = [
    "Path('data/a').write_text('z')",
    "os.remove('data/a'); os.mkdir('data/a')",
    "Path('cache').write_text('z')",
    "os.chmod('data/a', 0); os.chmod('data', 0)",
    "os.rename('data', 'moved'); os.symlink('moved', 'data'); Path('moved/new').touch()",
    "import shutil; shutil.rmtree('data'); os.mkdir('data')",
    "Path('data/deep/b').write_text('z')",
    "os.link('data/a', 'data/alias'); Path('data/alias').write_text('z')",
    "import mmap; file = open('data/a', 'r+b'); mmap.mmap(file.fileno(), 0)[0] = 122",
    "os.chmod(Path(path).parent, 0); os.chmod(Path.home(), 0); os.chmod('.', 0)",
    "os.mkfifo('pipe'); (Path.home() / 'left').touch(); Path(path).with_name('left').touch()",
    "for _ in range(1100): os.mkdir('nested'); os.chdir('nested')",
    "STATE.append(1); OPENED.write('z'); OPENED.flush()",
]


def test_one_evaluation_cannot_change_the_next(make_slot):
    top = """
        import os
        STATE = [os.urandom(8).hex()]
        with open("cache", "w") as cache:
            cache.write("made at import")
        OPENED = open("cache", "r+")
    """
    slot = make_slot(top=top, files={"data/a": "a", "data/deep/b": "b"})
    before = seen(slot, LOOK)
    for change in CHANGES:
        assert run(slot, change).error == "", change
        assert seen(slot, LOOK) == before, change
    assert (slot.spec.folder / "data/a").read_text() == "a"
