import ast
import json
import random
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.engine.tuner import perturb


def variants(text, count=300):
    return [perturb(text, random.Random(seed)) for seed in range(count)]


def test_the_same_seed_makes_the_same_change():
    assert variants("a, b = 1.5, 20") == variants("a, b = 1.5, 20")


@pytest.mark.parametrize("literal", ["0", "7", "1_000", "0.0", "2.5", ".5", "3.", "1e-9", "2.5E+3"])
def test_a_number_always_moves_and_keeps_its_type(literal):
    [old] = ast.literal_eval(f"[{literal}]")
    for text in variants(f"[{literal}]"):
        [new] = ast.literal_eval(text)
        assert type(new) is type(old)
        assert new != old


@pytest.mark.parametrize(
    "text",
    [
        "",
        "no numbers",
        "x1 = log10(vec3.y_2) + 变量2",
        "mask = 0x1F | 0b101",
        "version 1.2.3",
        "pair.0",
        "x = y  # 3 tries",
        "f(x); // 3",
        "x := y // at most 3",
        "/* 1\n2 */",
        r'print("a \" 3", f"{x:.2f}")',
        "print('3', r'4')",
        '"""One\n2\n"""',
        "'''One\n2\n'''",
        "tiny = 1e-300",
        "9" * 5000,
        "a = 1\n# EVOLVE-BLOCK-START\nb = a\n# EVOLVE-BLOCK-END\nc = 2",
    ],
    ids=lambda text: text[:30],
)
def test_a_text_with_no_number_to_change_gives_none(text):
    assert perturb(text, random.Random(0)) is None


@pytest.mark.parametrize(
    ("before", "number", "after"),
    [
        ("half = n // ", "20", ""),
        ("#define SIZE ", "64", "\r\n"),
        ("float rate = ", "0.5", "f;"),
        ("for i in start..", "10", " {"),
        ("Don't stir for more than ", "15", " minutes, it's enough."),
        ("Repeat it up to ", "12", "."),
        ('f("a", ', "30", ', "b")'),
    ],
)
def test_numbers_are_found_in_other_languages_and_in_prose(before, number, after):
    shape = r"-?\d+\.\d+" if "." in number else r"\d+"
    changed = perturb(before + number + after, random.Random(1))

    assert re.fullmatch(re.escape(before) + shape + re.escape(after), changed)
    assert changed != before + number + after


def test_every_marked_block_changes_and_nothing_outside_them():
    block = "# EVOLVE-BLOCK-START\n{} = 1.0\n# EVOLVE-BLOCK-END\n"
    text = f"a = 1.0\n{block.format('b')}c = 1.0\n{block.format('d')}e = 1.0\n"

    changed = {line[0] for new in variants(text) for line in set(new.splitlines()) - set(text.splitlines())}

    assert changed == {"b", "d"}


@pytest.mark.parametrize(
    "text", ["x-0.01", "x - 0.01", "x -0.01", "x+0.01", "x*-0.01", "x - -0.01", "x-+0.01", "-0.01", "0.01"]
)
def test_a_number_can_cross_zero_without_breaking_its_expression(text):
    changed = variants(text)

    assert {eval(new, {"x": 1}) > eval(text.replace("0.01", "0"), {"x": 1}) for new in changed} == {
        True,
        False,
    }
    assert not any("--" in new for new in changed)


def test_json_stays_json():
    assert all(len(json.loads(new)) == 3 for new in variants("[-0.01, 0,\n -0.02]"))


def test_floats_are_preferred_when_there_are_many():
    changed = variants("[0.1, 0.2, 0.3, 0.4, 0.5], [1, 2, 3, 4, 5]")

    assert 0.9 < sum(new.endswith("[1, 2, 3, 4, 5]") for new in changed) / len(changed) < 1


def test_a_hill_climber_both_travels_far_and_settles():
    rng = random.Random(0)
    best = "0.0"
    for _ in range(600):
        best = min(best, perturb(best, rng), key=lambda text: abs(float(text) + 314.159))

    assert float(best) == pytest.approx(-314.159, abs=0.01)


@given(st.text("0123456789.eEf_+-*/#'\"\\ \nx(٣"), st.integers())
def test_any_text_is_changed_or_declined(text, seed):
    assert perturb(text, random.Random(seed)) != text
