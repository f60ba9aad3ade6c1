import json
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.sandbox import Grants, SandboxUnavailableError, machine, protections
from fleet.sandbox.outcome import judge
from tests.sandbox.conftest import run, seen


@pytest.mark.parametrize(
    ("name", "score"), [("minimal", 0.202031), ("delivery_route", 1.756916), ("hybrid_shifts", 0.612179)]
)
def test_famou_samples_score_as_recorded(shared, make_slot, name, score):
    folder = shared / "samples/famou" / name
    files = {
        str(path.relative_to(folder)): path.read_text() for path in folder.rglob("*.*") if path.is_file()
    }
    outcome = run(make_slot(files=files), files["init.py"])
    assert (outcome.score, outcome.valid) == (score, True)


@pytest.mark.parametrize(
    ("result", "ran", "reason"),
    [
        ({"combined_score": 1, "validity": 0.5}, True, "validity is 0.5"),
        ({"combined_score": 1, "error_info": "overlap"}, True, "overlap"),
        ({"combined_score": float("-inf"), "validity": 0}, True, "validity is 0"),
        ({"combined_score": float("nan")}, False, "finite number"),
        ({"combined_score": "3"}, False, "finite number"),
        ({}, False, "no combined_score"),
        (None, False, "must return a dict"),
        (3.0, False, "must return a dict"),
    ],
)
def test_an_invalid_result_says_why(result, ran, reason):
    outcome = judge(json.dumps([True, result]), takes_text=False, clean=str)
    assert (outcome.valid, outcome.ran) == (False, ran)
    assert reason in outcome.error


KEYS = st.sampled_from(["combined_score", "validity", "error_info", "score", "info", "other"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)


@given(VALUES, st.booleans())
def test_any_result_becomes_strict_json_with_a_score_or_a_reason(result, takes_text):
    outcome = judge(json.dumps([True, result]), takes_text=takes_text, clean=str)
    json.dumps(asdict(outcome), allow_nan=False)
    assert outcome.score is not None if outcome.valid else outcome.error


def test_numpy_and_odd_metrics_become_bounded_json(make_slot):
    code = """
        result = {"huge": np.zeros(10**7), "combined_score": np.float32(0.5), "validity": np.bool_(True),
                  "grid": np.eye(2, dtype=int), "nan": np.nan, "set": {1}, 7: "a\\0\\ud800"}
    """
    outcome = run(make_slot(top="import numpy as np"), code)
    assert (outcome.score, outcome.valid) == (0.5, True)
    assert [outcome.metrics[key] for key in ("grid", "nan", "set", "7")] == [
        [[1, 0], [0, 1]],
        None,
        "{1}",
        "a\ufffd?",
    ]
    assert len(json.dumps(asdict(outcome), allow_nan=False)) < 100_000


def test_a_failing_candidate_keeps_its_reason_and_harms_no_other(make_slot):
    slot = make_slot()
    for code, reason in {
        "1 / 0": "ZeroDivisionError",
        "sys.exit(3)": "SystemExit: 3",
        "os._exit(4)": "exited with status 4",
        "import ctypes; ctypes.string_at(0)": "SIGSEGV",
    }.items():
        outcome = run(slot, code)
        assert not outcome.ran
        assert reason in outcome.error
        assert run(slot).valid


def test_errors_are_the_same_in_every_slot(make_slot, each_kernel):
    code = "import tempfile; raise ValueError(path, os.getcwd(), object(), tempfile.mkdtemp()[-12:])"
    first, second = (run(make_slot(), code).error for _ in range(2))
    assert first == second
    assert 'File "program.py", line 1' in first


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("import absent", "No module named 'absent'"),
        ("", "defines no function 'evaluate'"),
        ("import os; os._exit(0)", "ended unexpectedly"),
        ("while True: pass", "timed out"),
    ],
)
def test_an_evaluator_that_cannot_be_imported_did_not_run(make_slot, source, reason):
    outcome = run(make_slot(source), seconds=0.5 if reason == "timed out" else 30)
    assert not outcome.ran
    assert reason in outcome.error


def test_a_text_evaluator_gets_the_text_and_gives_feedback(make_slot):
    source = "def evaluate(text): return len(text) if text[0] == 'a' else {'score': 2, 'info': text}"
    slot = make_slot(source, takes="text")
    assert slot.evaluate({"idea": "a\r\n中"}, "idea").score == 4
    assert slot.evaluate({"idea": "why"}, "idea").feedback == "why"


def test_a_candidate_imports_modules_and_reads_data(make_slot):
    slot = make_slot(files={"helper.py": "N = 3", "part.py": "N = 0", "data/数据.txt": "4"})
    code = (
        "import helper, part; seen = helper.N, open('data/数据.txt').read(), part.N, __name__ in sys.modules"
    )
    assert slot.evaluate({"main.py": code, "part.py": "N = 5"}, "main.py").metrics["seen"] == [
        3,
        "4",
        5,
        True,
    ]


@pytest.mark.parametrize("name", ["../work/evaluator.py", "/tmp/x", "", "a\0"])
def test_a_file_name_that_leaves_the_folder_is_refused(make_slot, name):
    assert "relative names" in make_slot().evaluate({name: ""}, name).error


def test_evaluators_use_subprocesses_copies_and_multiprocessing(make_slot, each_kernel):
    slot = make_slot(files={"tool.sh": "#!/bin/sh\necho tool | cat"})
    (slot.spec.folder / "tool.sh").chmod(0o755)
    code = """
        import asyncio, multiprocessing, shutil, tempfile
        with tempfile.TemporaryDirectory() as folder:
            copy = shutil.copy2(shutil.copy("tool.sh", "copy.sh"), folder)
            tool = subprocess.check_output([copy], text=True)
        with multiprocessing.Pool(2) as pool, multiprocessing.Manager() as manager:
            shared = manager.list(pool.map(abs, [-1, -2]))[:]
        asyncio.run(asyncio.sleep(0))
        prefix = subprocess.check_output(["python", "-c", "import sys; print(sys.prefix)"], text=True)
        seen = tool, shared, prefix.strip() == sys.prefix
    """
    assert seen(slot, code) == ["tool\n", [1, 2], True]


def test_touch_makes_a_file_and_copytree_fills_the_working_folder(make_slot, each_kernel):
    code = """
        import shutil
        Path("done").touch()
        shutil.copytree("data", ".", dirs_exist_ok=True)
        seen = sorted(os.listdir())
    """
    assert seen(make_slot(files={"data/a": ""}), code) == ["a", "data", "done", "evaluator.py"]


def test_the_cpu_quota_can_be_read_as_joblib_does(make_slot):
    names = ("cpu.max", "cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us")
    code = f"seen = [n for n in {names} if os.path.exists(f := '/sys/fs/cgroup/' + n) and refused(open, f)]"
    assert seen(make_slot(), code) == []


@pytest.mark.parametrize(
    ("top", "code"),
    [
        ("P = futures.ThreadPoolExecutor(1); P.submit(abs, 0).result()", "seen = P.submit(abs, -1).result()"),
        ("P = multiprocessing.Pool(1)", "seen = P.apply(abs, [-1])"),
        ("V = multiprocessing.RawValue('i')", "V.value += 1; seen = V.value"),
        ("F = tempfile.TemporaryFile(buffering=0)", "F.read(); F.write(b'x'); seen = F.tell()"),
        ("F = open('log', 'ab', 0)", "F.write(b'x'); seen = F.tell(); os.remove('log')"),
        ("signal.alarm(1000)", "seen = int(signal.alarm(0) > 0)"),
    ],
)
def test_each_candidate_finds_what_the_import_made_as_new(make_slot, top, code):
    imports = "import multiprocessing, signal, tempfile; from concurrent import futures"
    slot = make_slot(top=f"{imports}\n{top}")
    assert [seen(slot, code) for _ in range(2)] == [1, 1]


@pytest.mark.parametrize(("seeding", "distinct"), [("", 2), ("random.seed(1); np.random.seed(1)", 1)])
def test_random_numbers_repeat_only_if_the_evaluator_seeded_them(make_slot, seeding, distinct):
    slot = make_slot(top=f"import random, numpy as np\n{seeding}\nrandom.random(), np.random.rand()")
    draws = [seen(slot, "seen = random.random(), np.random.rand()") for _ in range(2)]
    assert [len(set(column)) for column in zip(*draws, strict=True)] == [distinct, distinct]


@pytest.mark.parametrize(("gpu", "imports"), [(False, 1), (True, 2)])
def test_the_evaluator_is_imported_once_unless_it_has_a_gpu(make_slot, gpu, imports):
    slot = make_slot(top="import os; TOKEN = os.urandom(8).hex()", grants=Grants(gpu=gpu))
    assert len({seen(slot, "seen = TOKEN") for _ in range(2)}) == imports


def test_without_confinement_evaluation_refuses_until_it_is_turned_off(make_slot, monkeypatch):
    monkeypatch.setattr(machine, "kernel", lambda: machine.Kernel(lacks="no Landlock"))
    with pytest.raises(SandboxUnavailableError, match="SKERRY_SANDBOX=off"):
        run(make_slot(confined=True))
    assert run(make_slot(confined=False)).valid
    assert [each.name for each in protections() if each.in_force] == ["Limits", "Clean-up"]


def test_a_machine_without_namespaces_reports_the_gap(monkeypatch):
    monkeypatch.setattr(machine, "kernel", lambda: machine.Kernel(landlock=1))
    assert [each.name for each in protections() if not each.in_force] == ["Private /tmp and /dev/shm"]
