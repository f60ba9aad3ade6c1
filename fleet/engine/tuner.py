"""The free baseline: no language model, only small random changes to a text's numbers."""

import math
import random
import re

from fleet.engine.blocks import editable

MANY_FLOATS = 4

# Comments and strings are matched only so that the scan steps over them. Their closing marks are optional,
# which keeps the scan linear. The first character is taken before the branches, which look back at it: that
# lets `re` skip quickly to the places that matter.
TOKEN = re.compile(
    r"""
    [\#/"'0-9.]
    (?:
        (?<=[0-9]) (?<![\w$].) (?<![^.]\..) [0-9]{0,17}+ (?:_[0-9]{3}){0,5}+
        (?:
            (?P<float> \.[0-9]{1,40}+ (?:[eE][-+]?[0-9]{1,2})? | \.?[eE][-+]?[0-9]{1,2} | \.(?=[,;)\]*/]) )
            (?=[fF]?(?!\w|\.[0-9]))
          | (?P<integer>) (?!\w|\.\w)
        )
      | (?<=\.) (?<![\w.)\]].) (?P<fraction> [0-9]{1,40}+ (?:[eE][-+]?[0-9]{1,2})? ) (?=[fF]?(?!\w))
      | (?<=[0-9]) \w*+ (?:(?<=[0-9][eE])[-+][0-9]++)?               # part of a name, 0x1F, 1e-300
      | (?<=\#) (?!define\b) [^\n]*
      | (?<=/) \* .*? (?:\*/|\Z)
      | (?<=/) / (?: (?<![^\s;{}]//) (?<![\w)\]]\ //) | (?=\ ?[^\W\d]\w*+\ \w) ) [^\n]*  # but not n // 2
      | (?<=") (?: "" .*? (?:"{3}|\Z) | (?:[^"\\\n]|\\.)*+ "? )
      | (?<=') (?<!\w\w') (?<![^\Wbfru]')                            # but not the apostrophe of "it's"
        (?: '' .*? (?:'{3}|\Z) | (?:[^'\\\n]|\\.)*+ '? )
    )
    """,
    re.VERBOSE | re.DOTALL,
)
BEFORE_AN_OPERAND = (*"([{,;:=<>*/+-", "return")


def perturb(text: str, rng: random.Random) -> str | None:
    """Return `text` with one or a few of its numbers changed, or None if it has none to change."""
    numbers = [
        token
        for start, end in editable(text)
        for token in TOKEN.finditer(text, start, end)
        if token.lastgroup
    ]
    if not numbers:
        return None
    floats = [number for number in numbers if number.lastgroup != "integer"]
    # Among many floats, integers are mostly indices and sizes, and changing those breaks the program.
    if len(floats) >= MANY_FLOATS and rng.random() < 0.95:
        numbers = floats
    chosen = rng.sample(numbers, min(len(numbers), rng.choice((1, 1, 1, 2, 2, 3))))
    for number in sorted(chosen, key=re.Match.start, reverse=True):
        if number.lastgroup == "integer":
            moved: float = _move_integer(int(number[0]), rng)
        else:
            moved = _move_float(float(number[0]), rng)
        before = text[: number.start()]
        text = f"{_negate(before) if moved < 0 else before}{abs(moved)!r}{text[number.end() :]}"
    return text


def _move_integer(value: int, rng: random.Random) -> int:
    return value + rng.choice((-1, 1)) * max(1, round(value * 10 ** rng.uniform(-2, -0.3)))


def _move_float(value: float, rng: random.Random) -> float:
    # Steps in proportion to the value alone would trap it near zero.
    scale = value if value and rng.random() < 0.7 else max(value, 1.0)
    # Most steps are large enough to matter; the rest polish.
    step = scale * 10 ** (rng.uniform(-1.7, 0) if rng.random() < 0.8 else rng.uniform(-5, -1.7))
    # Three digits of the step are kept, so that the program stays readable.
    return round(value + rng.choice((-step, step)), 2 - math.floor(math.log10(step)))


def _negate(before: str) -> str:
    """Change the sign of the number that follows `before`, never writing `--` or a needless `+`."""
    head = before.rstrip(" ")
    gap = before[len(head) :]
    if head.endswith("+"):
        return f"{head[:-1]} -{gap}" if head.endswith("-+") else f"{head[:-1]}-{gap}"
    if not head.endswith("-"):
        return f"{before}-"
    left = head[:-1].rstrip()
    if not left or left.endswith(BEFORE_AN_OPERAND):
        return head[:-1]
    return f"{head[:-1]}+{gap}"
