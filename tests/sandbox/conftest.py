import itertools
import sys
import textwrap
import time
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from fleet.sandbox import Grants, Limits, Slot, Spec, machine

# The candidate is the body of `evaluate`, so that each test can say what an evaluator does.
RUN_THE_CANDIDATE = """
import os, subprocess, sys, time
from pathlib import Path

def refused(action, *args):
    try:
        action(*args)
    except OSError:
        return True
    return False

def evaluate(path):
    names = {**globals(), "path": path, "result": {"combined_score": 1}}
    exec(compile(Path(path).read_text(), path, "exec"), names)
    return {"combined_score": 1, "seen": names["seen"]} if "seen" in names else names["result"]
"""


def use_kernel(name, monkeypatch):
    """Older kernels are imitated by asking this one only for what they have."""
    real = machine.kernel()
    if name == "off":
        return False
    if real.lacks:
        pytest.skip(real.lacks)
    if name == "oldest":
        monkeypatch.setattr(machine, "kernel", lambda: replace(real, landlock=1, namespaces=False))
    return True


@pytest.fixture
def confined():
    return not machine.kernel().lacks


@pytest.fixture(params=["this", "oldest"])
def each_kernel(request, monkeypatch):
    use_kernel(request.param, monkeypatch)


@pytest.fixture
def make_slot(tmp_path, confined):
    slots, numbers = [], itertools.count()

    def make(evaluator=RUN_THE_CANDIDATE, *, top="", files=(), limits=None, grants=None, **options):
        number = next(numbers)
        folder, root = tmp_path / f"experiment{number}", tmp_path / f"slot{number}"
        source = textwrap.dedent(top) + "\n" + textwrap.dedent(evaluator)
        for name, text in {"evaluator.py": source, **dict(files)}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        root.mkdir()
        options = {"python": Path(sys.executable), "confined": confined, **options}
        limits, grants = limits or Limits(seconds=30), grants or Grants()
        slots.append(Slot(Spec(folder, "evaluator.py", limits=limits, grants=grants, **options), root))
        return slots[-1]

    yield make
    for slot in slots:
        slot.close()


def run(slot, code="", **options):
    return slot.evaluate({"program.py": textwrap.dedent(code)}, "program.py", **options)


def seen(slot, code):
    outcome = run(slot, code)
    assert outcome.valid, (outcome.error, outcome.output)
    return outcome.metrics["seen"]


def running(marker):
    return [
        process for process in psutil.process_iter(["cmdline"]) if marker in (process.info["cmdline"] or ())
    ]


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.02)
    return condition()
