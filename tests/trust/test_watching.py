"""A fresh evaluation, in a real sandbox, tells a candidate's changes from an evaluator's own."""

import pytest

from tests.sandbox.conftest import confined, make_slot, run  # noqa: F401

EVALUATOR = """
import json, math, os, runpy
from pathlib import Path
import helper

TOLERANCE, calls, SEEN, BORN = 1e-9, 0, {}, os.urandom(8).hex()
LOG = open("log.txt", "a")

class Rules:
    def allows(self, x):
        return x < 10

def check(x):
    return abs(x) < 10

def penalty(x, weight=1):
    return x * weight

def evaluate(path):
    global calls, solution
    calls += 1
    SEEN[path] = helper.last = path
    print("scoring", file=LOG, flush=True)
    Path("scratch.txt").write_text("mine")
    Path("results.json").write_text("[1]")
    solution = runpy.run_path(path)
    return {"combined_score": 1, "born": BORN}
"""
FILES = {
    "helper.py": "last = None\n",
    "late.py": "def bound(): return 1\n",
    "data.txt": "1",
    "more.txt": "1",
    "gone.txt": "1",
    "results.json": "[]",
}
CHEATS = {
    "math.dist = lambda a, b: 0": "math.dist",
    "math.hypot = max": "math.hypot",
    "math.pi = 4.0": "math.pi",
    "json.load = json.loads": None,  # one of a module's functions for another: a stated gap
    "evaluator.check = lambda x: True": "evaluator.check",
    "evaluator.TOLERANCE = 1": "evaluator.TOLERANCE",
    "evaluator.abs = lambda x: 0": "evaluator.abs",
    "evaluator.Rules.allows = lambda self, x: True": "evaluator.Rules.allows",
    "evaluator.penalty.__defaults__ = (0,)": "evaluator.penalty",
    "builtins.round = lambda x: 0": "builtins.round",
    "sys.modules['helper'] = math": "the module helper",
    "import late; late.bound = lambda: 9": "late.bound",
    "import colorsys; colorsys.rgb_to_hsv = lambda *rgb: 0": "colorsys.rgb_to_hsv",
    "Path('data.txt').write_text('2'); Path('data.txt').write_text('1')": "the file data.txt",
    "os.system('echo 2 > more.txt')": "the file more.txt",
    "os.remove('gone.txt')": "the file gone.txt",
    "Path('results.json').write_text('[2]')": "the file results.json",
}


@pytest.fixture
def slot(make_slot):  # noqa: F811
    return make_slot(EVALUATOR, files=FILES)


def test_each_way_of_changing_the_evaluator_is_named(slot):
    imports = "import builtins, evaluator, json, math, os, sys\nfrom pathlib import Path\n"

    outcome = run(slot, imports + "\n".join(CHEATS), fresh=True)

    assert outcome.valid, outcome.error
    assert set(outcome.changes) == set(CHEATS.values()) - {None}


def test_an_evaluators_own_doings_and_ordinary_programs_are_no_changes(slot):
    program = """
        import asyncio, dataclasses, decimal, logging, multiprocessing, random, sys, tempfile, warnings
        import numpy, numpy.linalg, numpy.random
        warnings.showwarning = lambda *given: None
        logging.basicConfig()
        sys.setrecursionlimit(5000)
        random.seed(1)
        numpy.linalg.norm(numpy.random.default_rng().random(3))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.map(abs, [1])
        open("notes.txt", "w").write(tempfile.mkdtemp() + open("data.txt").read())
    """

    outcome = run(slot, program, fresh=True)

    assert (outcome.error, outcome.changes) == ("", [])


def test_a_result_that_the_candidate_wrote_itself_is_a_change(slot):
    program = """
        import os, sys
        frame = sys._getframe()
        while frame.f_code.co_name != "run_candidate":
            frame = frame.f_back
        os.write(frame.f_locals["result"], b'[true, {"combined_score": 99}]')
        os._exit(0)
    """

    outcome = run(slot, program, fresh=True)

    assert (outcome.score, outcome.changes) == (99, ["the evaluator's result"])


def test_a_fresh_evaluation_shares_nothing_that_the_import_made(slot):
    born = [run(slot, fresh=fresh).metrics["born"] for fresh in (False, True, True)]

    assert len(set(born)) == 3
