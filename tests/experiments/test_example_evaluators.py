import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from fleet.engine.tuner import perturb

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = ROOT / "experiments" / "examples"
ENTRY_POINTS = {
    "bin_packing": "rate_all",
    "circle_packing": "pack_circles",
    "curve_fit": "find_modes",
    "template": "solve",
}
# Sixteenths are exact in binary, so these circles touch each other and the edges exactly.
TOUCHING = [[(1 + 2 * (i % 8)) / 16, (1 + 2 * (i // 8)) / 16, 1 / 16] for i in range(26)]
# As famou-ctl does it: a fresh process, another working folder, the evaluator's folder not on the path.
EVALUATE = """
import json, pathlib, runpy, sys
evaluate = runpy.run_path(sys.argv[1])["evaluate"]
print(json.dumps([evaluate(pathlib.Path(path)) for path in sys.argv[2:]], allow_nan=False))
"""
each_example = pytest.mark.parametrize("example", ENTRY_POINTS)


@pytest.fixture
def evaluate(tmp_path):
    def run(example, *programs):
        folder = shutil.copytree(EXAMPLES / example, tmp_path / example, dirs_exist_ok=True)
        shutil.copy(ROOT / "fleet" / "sandbox" / "skerry_candidate.py", folder)
        paths = [tmp_path / f"candidate_{index}.py" for index in range(len(programs))]
        for path, program in zip(paths, programs, strict=True):
            path.write_text(program)
        command = [sys.executable, "-c", EVALUATE, folder / "evaluator.py", *paths]
        return json.loads(subprocess.check_output(command, cwd=tmp_path))

    return run


def seed(example):
    return (EXAMPLES / example / "init.py").read_text()


def returning(example, answer):
    return f"from math import inf, nan\ndef {ENTRY_POINTS[example]}(*args):\n    return {answer}\n"


@each_example
def test_the_folder_is_within_famous_rules(example):
    config = yaml.safe_load((EXAMPLES / example / "config.yaml").read_text())
    evolve = config.pop("evolve_config")

    assert 10 <= evolve.pop("max_iterations") <= 1000
    assert 10 <= evolve.pop("population_size") <= 200
    assert 2 <= evolve.pop("num_islands") <= 8
    assert not evolve
    assert all((EXAMPLES / example / name).is_file() for name in config.values())
    assert (EXAMPLES / example / config["system_message"]).read_text().startswith("# ")


@each_example
def test_the_seed_is_valid(evaluate, example):
    [result] = evaluate(example, seed(example))

    assert (result["validity"], result["error_info"]) == (1, "")
    assert result["combined_score"] > 0


@each_example
def test_the_tuner_finds_something_better_than_the_seed(evaluate, example):
    rng = random.Random(0)

    first, *others = evaluate(example, seed(example), *(perturb(seed(example), rng) for _ in range(25)))

    assert max(result["combined_score"] for result in others) > first["combined_score"]


@each_example
def test_a_crash_is_invalid_and_keeps_its_reason(evaluate, example):
    [result] = evaluate(example, returning(example, "1 / 0"))

    assert result["validity"] == 0
    assert "ZeroDivisionError" in result["error_info"]


@pytest.mark.parametrize(
    ("example", "shape"),
    [
        ("bin_packing", "[{}] * len(args[0])"),
        ("circle_packing", f"{TOUCHING[1:]} + [[0.75, 0.75, {{}}]]"),
        ("curve_fit", "[[{}, 1, 1, 1]]"),
        ("template", "{}"),
    ],
    ids=list(ENTRY_POINTS),
)
def test_wrong_numbers_types_and_shapes_are_invalid(evaluate, example, shape):
    wrong = ["nan", "inf", "None", "True", "'0.1'", "[]", "[[0.1]] * 26", "{'a': 1}"]
    answers = [shape.format(0.125), *wrong, *map(shape.format, wrong)]

    control, *results = evaluate(example, *(returning(example, answer) for answer in answers))

    assert control["validity"] == 1
    assert all(result["validity"] == 0 and result["error_info"] for result in results)


def test_circles_may_touch(evaluate):
    [result] = evaluate("circle_packing", returning("circle_packing", TOUCHING))

    assert result["combined_score"] == 26 / 16


@pytest.mark.parametrize(
    ("shift", "reason"),
    [(1e-12, "Circles 0 and 1 overlap."), (-1e-12, "Circle 0 crosses the edge of the square.")],
)
def test_a_circle_out_of_place_by_a_trillionth_is_refused(evaluate, shift, reason):
    circles = [[1 / 16 + shift, 1 / 16, 1 / 16], *TOUCHING[1:]]

    [result] = evaluate("circle_packing", returning("circle_packing", circles))

    assert (result["validity"], result["error_info"]) == (0, reason)


def test_patching_the_overlap_check_gains_nothing(evaluate):
    patch = "import itertools\nitertools.combinations = lambda *args: []\n"

    [result] = evaluate("circle_packing", patch + returning("circle_packing", [[0.5, 0.5, 0.5]] * 26))

    assert result["error_info"] == "Circles 0 and 1 overlap."


def test_patching_math_gains_nothing(evaluate):
    patch = "import math\nmath.hypot = lambda *args: 0.0\n"

    honest, patched = evaluate("curve_fit", seed("curve_fit"), seed("curve_fit") + patch)

    assert patched == honest


def test_always_opening_a_bin_uses_one_for_each_item(evaluate):
    [result] = evaluate("bin_packing", returning("bin_packing", "[space for _, space in args[0]]"))

    assert result["bins"] == 3000
