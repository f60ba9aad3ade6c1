import shutil
import textwrap

import pytest

from fleet.sandbox import Contract
from tests.sandbox.conftest import run

# The candidate says what each function returns.
STAGED = """
from types import SimpleNamespace

def step(name):
    def evaluate(path):
        print("ran", name)
        return eval(open(path).read())[name]
    return evaluate

evaluate_stage1, evaluate_stage2, evaluate = step(1), step(2), step("full")
"""
SCRIPT = """
import argparse, json, os, sys
parser = argparse.ArgumentParser()
for name in ("--program_path", "--results_dir", "--size"):
    parser.add_argument(name)
args = parser.parse_args()

def write(name, **content):
    global left_open
    left_open = open(os.path.join(args.results_dir, name + ".json"), "w")
    json.dump(content, left_open)

if __name__ == "__main__":
    exec(open(args.program_path).read())
"""


def scores(*numbers):
    return repr({name: {"combined_score": n} for name, n in zip((1, 2, "full"), numbers, strict=False)})


def test_a_stage_below_its_bar_ends_the_evaluation_and_says_why(make_slot):
    slot = make_slot(STAGED, contract=Contract(most_stages=9))

    rejected = run(slot, scores(0.5, 0.7, 9), bars=[0.5, 0.75])
    passed = run(slot, scores(0.5, 0.75, -3), bars=[0.5, 0.75])

    assert (rejected.valid, rejected.ran, "ran full" in rejected.output) == (False, True, False)
    assert "evaluate_stage2: it scored 0.7 in this quick test, and needs 0.75" in rejected.error
    assert rejected.metrics["stages"] == {"evaluate_stage1": 0.5, "evaluate_stage2": 0.7, "needed": 0.75}
    assert (passed.valid, passed.score) == (True, -3)


@pytest.mark.parametrize(
    ("first", "reason"),
    [
        ("{'validity': False}", "Rejected by evaluate_stage1: validity is False"),
        ("{'error_info': 'no compile'}", "Rejected by evaluate_stage1: no compile"),
        ("{'combined_score': float('nan')}", "finite number"),
        ("3", "evaluate_stage1 must return a dict"),
        ("{'validity': True}", ""),
    ],
)
def test_without_a_bar_a_stage_rejects_only_the_invalid(make_slot, first, reason):
    slot = make_slot(STAGED, contract=Contract(most_stages=1))
    outcome = run(slot, f"{{1: {first}, 'full': {{'combined_score': 2}}}}")
    assert reason in outcome.error
    assert outcome.valid is (not reason)


def test_a_crash_in_a_later_stage_is_invalid_and_leaves_the_earlier_score_to_see(make_slot):
    outcome = run(make_slot(STAGED, contract=Contract("openevolve", most_stages=3)), scores(0.9))
    assert not outcome.valid
    assert "[Passed evaluate_stage1 with 0.9.]" in outcome.output


def test_openevolves_last_stage_scores_with_all_stages_metrics_and_artifacts(make_slot):
    slot = make_slot(STAGED, contract=Contract("openevolve", most_stages=3, not_averaged=["size"]))
    first = "SimpleNamespace(metrics={'a': 1, 'size': 90}, artifacts={'log': b'ok', 'png': b'\\xff'})"

    outcome = run(slot, f"{{1: {first}, 2: {{'validity': 0.5, 'quick': True, 'note': 'x'}}}}", bars=[1])

    assert (outcome.valid, outcome.score) == (True, 0.75)
    assert outcome.feedback == "log: ok\npng: [1 bytes that are not text]"


@pytest.mark.parametrize(
    ("result", "reason"),
    [
        ("{'combined_score': 0.0, 'error': 'It crashed.'}", "It crashed."),
        ("{'error': 1.0}", "no number to score by"),
        ("{'a': 0, 'timeout': True}", "timeout"),
        ("{'combined_score': 0, 'validity': 0.0}", "validity is 0"),
        ("{'a': 1, 'b': float('-inf')}", "finite number"),
        ("{'combined_score': 0.4, 'error': 'Two cases failed.'}", ""),
    ],
)
def test_openevolves_habits_for_failure_are_understood(make_slot, result, reason):
    outcome = run(make_slot(STAGED, contract=Contract("openevolve")), f"{{'full': {result}}}")
    assert reason in outcome.error
    assert outcome.valid is (not reason)


def test_of_shinkas_metrics_only_the_public_ones_are_outside_private(make_slot):
    slot = make_slot(SCRIPT, contract=Contract("shinka", arguments=["--size", "7"]))
    code = """
        write("metrics", combined_score=2, public={"size": args.size}, private={"a": 1}, b=2,
              text_feedback="Hi")
        write("correct", correct=True, error=None)
        sys.exit(1)
    """
    outcome = run(slot, code)
    assert (outcome.valid, outcome.feedback) == (True, "Hi")
    assert outcome.metrics == {"combined_score": 2, "size": "7", "private": {"a": 1, "b": 2}}


def test_shinkas_failures_say_why_and_leave_no_result_for_the_next(make_slot):
    slot = make_slot(SCRIPT, contract=Contract("shinka"))
    for code, reason in {
        "write('metrics', combined_score=9); write('correct', correct=False, error='Overlap')": "Overlap",
        "write('correct', correct=True)": "without writing metrics.json",
        "sys.exit(2)": "exited with 2 without writing correct.json",
        "1 / 0": "ZeroDivisionError",
    }.items():
        outcome = run(slot, code)
        assert not outcome.valid
        assert reason in outcome.error


SEVERAL = {
    "src/main.py": "import sibling, fixed\ndef answer(): return sibling.N, fixed.helper.N",
    "src/sibling.py": "N = 0",
    "helper.py": "N = 0\ndef check(): pass",
    "fixed.py": "import helper",
    "table.txt": "0",
}
READS_THEM_ALL = """
import math
import helper
from helper import check
from skerry_candidate import call_candidate
TABLE = open("table.txt").read()

def evaluate(path):
    check()
    return {"combined_score": 1, "seen": [helper.N, int(TABLE), *call_candidate(path, "answer")]}
"""
EVOLVED = Contract(evolved=[path for path in SEVERAL if path != "fixed.py"])


def test_every_evolved_file_is_seen_in_its_new_version_and_then_put_back(make_slot, each_kernel):
    slot = make_slot(READS_THEM_ALL, files=SEVERAL, contract=EVOLVED)
    main = {"src/main.py": SEVERAL["src/main.py"]}

    for n in (1, 2):
        files = {path: SEVERAL[path].replace("0", str(n)) for path in EVOLVED.evolved}
        assert slot.evaluate(files, "src/main.py").metrics["seen"] == [n] * 4
    assert slot.evaluate(main | {"fixed.py": "1 / 0"}, "src/main.py").metrics["seen"] == [0] * 4


@pytest.mark.parametrize(
    ("helper", "changes"),
    [
        ("N = 1.0\ndef check():\n  global N\n  N += 1", []),
        ("import math\nN, math.dist = 1, lambda: 0\ndef check(): pass", ["math.dist"]),
    ],
)
def test_an_evolved_module_is_watched_as_the_candidates_code(make_slot, helper, changes):
    slot = make_slot(READS_THEM_ALL, files=SEVERAL, contract=EVOLVED)
    files = {"src/main.py": SEVERAL["src/main.py"], "helper.py": helper}
    outcome = slot.evaluate(files, "src/main.py", fresh=True)
    assert (outcome.valid, outcome.changes) == (True, changes)


def test_a_fixed_header_includes_the_evolved_one(make_slot):
    if not shutil.which("cc", path="/usr/bin"):
        pytest.skip("There is no C compiler.")
    evaluator = """
        import subprocess
        def evaluate(path):
            subprocess.run(["cc", path, "-o", "built"], check=True)
            return {"combined_score": subprocess.run("./built").returncode}
    """
    main = '#include "fixed.h"\nint main(void) { return N; }'
    files = {"main.c": main, "fixed.h": '#include "n.h"', "n.h": "#define N 1"}
    slot = make_slot(textwrap.dedent(evaluator), files=files, contract=Contract(evolved=["main.c", "n.h"]))
    assert slot.evaluate({"main.c": main, "n.h": "#define N 7"}, "main.c").score == 7
