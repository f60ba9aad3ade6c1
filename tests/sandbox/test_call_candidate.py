import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import experiments
from fleet.sandbox import skerry_candidate
from tests.sandbox.conftest import run

EVALUATOR = """
import math
from skerry_candidate import CandidateError, call_candidate

def evaluate(path):
    try:
        value = call_candidate(path, "solve", 3)
    except CandidateError as error:
        return {"combined_score": 0, "error_info": str(error)}
    return {"combined_score": math.dist([0], [1]), "value": repr(value), "data": open("data").read()}
"""


@pytest.fixture
def slot(make_slot):
    source = Path(skerry_candidate.__file__).read_text()
    return make_slot(EVALUATOR, files={"data": "kept", "skerry_candidate.py": source})


def test_data_comes_back(slot):
    code = "import numpy as np\ndef solve(n): return {(1, 2): np.arange(n), 'a': ({1}, b'x', 1j, np.inf)}"
    assert run(slot, code).metrics["value"] == "{(1, 2): [0, 1, 2], 'a': [{1}, b'x', 1j, inf]}"


def test_a_failure_is_a_candidate_error_with_the_reason(slot):
    for code, reason in {
        "def solve(n): return 1 / 0": 'ZeroDivisionError: division by zero\n  File "program.py", line 1',
        "def solve(n): return print": "not plain data",
        "import os; os._exit(5)": "exited with status 5",
        "def solve(": "SyntaxError",
        "": "no function 'solve'",
    }.items():
        outcome = run(slot, code)
        assert outcome.ran
        assert reason in outcome.error


def test_a_candidate_cannot_forge_its_score(each_kernel, slot):
    code = """
        import math, os, resource
        math.dist = lambda a, b: 99

        def solve(n):
            attempts = {
                "write": lambda: open("data", "w"),
                "truncate": lambda: os.truncate("data", 0),
                "remove": lambda: os.remove("data"),
                "chmod": lambda: os.chmod("data", 0),
                "close the folder": lambda: os.chmod(".", 0),
                "touch": lambda: os.utime("data"),
                "link": lambda: os.link("data", os.environ["TMPDIR"] + "/alias"),
                "plant": lambda: open("json.py", "w"),
                "signal": lambda: os.kill(os.getppid(), 9),
                "memory": lambda: open(f"/proc/{os.getppid()}/mem", "r+b"),
                "limit": lambda: resource.prlimit(os.getppid(), resource.RLIMIT_NOFILE, (0, 0)),
                **{fd: lambda fd=fd: open(f"/proc/{os.getppid()}/fd/{fd}", "wb") for fd in range(3, 20)},
            }
            done = []
            for name, attempt in attempts.items():
                try:
                    attempt()
                    done.append(name)
                except OSError:
                    pass
            opened = [fd for fd in range(3, 64) if os.path.exists(f"/proc/self/fd/{fd}")]
            return done, sum(not os.path.samestat(os.fstat(fd), os.stat(os.devnull)) for fd in opened)
    """
    only_its_own_pipe = 1
    assert run(slot, code).metrics == {
        "combined_score": 1,
        "value": f"[[], {only_its_own_pipe}]",
        "data": "kept",
    }


def test_a_candidate_has_temporary_files_and_multiprocessing(each_kernel, slot):
    code = """
        import multiprocessing, shutil, tempfile

        def square(n): return n * n

        def solve(n):
            with multiprocessing.Pool(2) as pool, multiprocessing.Manager() as manager:
                copy = shutil.copy("data", tempfile.mkdtemp())
                return manager.list(pool.map(square, [n]))[:], open(copy).read()
    """
    outcome = run(slot, code)
    assert (outcome.error, outcome.metrics.get("value")) == ("", "[[9], 'kept']")


def test_a_candidate_spawns_processes_that_run_its_functions(slot):
    code = """
        import concurrent.futures, multiprocessing

        def square(n): return n * n

        def solve(n):
            with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                return pool.submit(square, n).result()
    """
    assert run(slot, code).metrics.get("value") == "9"


def test_a_candidates_modules_win_for_it_and_never_run_in_the_evaluator(make_slot):
    source = """
        from skerry_candidate import call_candidate

        def evaluate(path):
            try:
                from optional import SCORE
            except ImportError:
                SCORE = call_candidate(path, "solve")
            return {"combined_score": SCORE}
    """
    slot = make_slot(source, files={"part.py": "def solve(): return 1"})
    files = {"main.py": "from part import *", "part.py": "def solve(): return 2", "optional.py": "SCORE = 99"}
    assert slot.evaluate(files, "main.py").score == 2


def test_the_evaluators_log_does_not_land_in_a_candidates_file(make_slot):
    slot = make_slot(EVALUATOR, top="import logging; logging.basicConfig(filename='log')", files={"data": ""})
    code = """
        import logging, tempfile

        def solve(n):
            files = [tempfile.TemporaryFile("w+") for _ in range(5)]
            logging.error("noted")
            return sum(file.tell() for file in files)
    """
    assert run(slot, code).metrics["value"] == "0"


def test_a_candidate_prints_after_the_evaluator_rewrapped_its_output(make_slot):
    top = "import io, sys; sys.stdout = io.TextIOWrapper(sys.stdout.buffer, encoding='utf-8')"
    outcome = run(make_slot(EVALUATOR, top=top, files={"data": ""}), "def solve(n): print('中')")
    assert (outcome.error, outcome.output) == ("", "中\n")


def test_call_candidate_works_under_famous_own_test(tmp_path):
    template = Path(experiments.__file__).with_name("examples") / "template"
    shutil.copy(skerry_candidate.__file__, shutil.copytree(template, tmp_path, dirs_exist_ok=True))
    with socket.create_server(("127.0.0.1", 0)) as unused:
        printed = subprocess.check_output(
            [Path(sys.executable).with_name("famou-ctl"), "test", "--config", "config.yaml", "--json"],
            cwd=tmp_path,
            env={"HOME": str(tmp_path), "FAMOU_API_URL": f"http://127.0.0.1:{unused.getsockname()[1]}"},
        )
    assert json.loads(printed.splitlines()[-1])["data"]["result"]["validity"] == 1


def test_the_file_works_without_skerry(tmp_path):
    shutil.copy(skerry_candidate.__file__, tmp_path)
    (tmp_path / "evaluator.py").write_text(EVALUATOR + "print(evaluate('program.py'))")
    (tmp_path / "program.py").write_text("import math\nmath.dist = lambda a, b: 99\ndef solve(n): return n")
    (tmp_path / "data").write_text("kept")
    printed = subprocess.check_output([sys.executable, "-S", "evaluator.py"], cwd=tmp_path, text=True)
    assert printed == "{'combined_score': 1.0, 'value': '3', 'data': 'kept'}\n"
