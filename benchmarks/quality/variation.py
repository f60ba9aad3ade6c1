"""Blind changes to the editable lines of a Python program. Nothing here knows a task or a score."""

import re
from collections.abc import Sequence
from random import Random

EDITABLE = re.compile(r"(.*?# EVOLVE-BLOCK-START\n)(.*?)(# EVOLVE-BLOCK-END.*)", re.DOTALL)
IMPORTED = re.compile(r"^from \w+ import (.+)$", re.MULTILINE)
VALUE = re.compile(r"(?<![\w.])(?:-?\d+\.\d+|\d+|True|False|[a-z]\w*(?=\())")
# A part is a function or a top-level assignment, and has the same name in every program.
PART = re.compile(r"^def (\w+)\(.*\n(?: .*\n)+|^(\w+) = .*\n", re.MULTILINE)
STRAY_BRACKET = " )\n"

BORROW = 0.25
ANOTHER_CHANGE = 0.4
ADD_STATEMENT = 0.2
DROP_STATEMENT = 0.1


def vary(program: str, others: Sequence[str], rng: Random) -> str:
    """Take parts from one of `others`, or make one or more small changes."""
    head, block, tail = _split(program)
    if rng.random() < BORROW and (borrowed := _borrow(block, others, rng)):
        return head + borrowed + tail
    functions = [name for names in IMPORTED.findall(head) for name in names.split(", ")]
    lines = block.splitlines(keepends=True)
    _change(lines, functions, rng)
    while rng.random() < ANOTHER_CHANGE:
        _change(lines, functions, rng)
    return head + "".join(lines) + tail


def reword(program: str, rng: Random) -> str:
    """The same program with a new comment."""
    head, block, tail = _split(program)
    block = re.sub(r"\A# Attempt \d+\n", "", block)
    return f"{head}# Attempt {rng.randrange(1000)}\n{block}{tail}"


def spoil(program: str, rng: Random) -> str:
    head, block, tail = _split(program)
    lines = block.splitlines(keepends=True)
    index = rng.choice(_statements(lines))
    lines[index] = lines[index].removesuffix("\n") + STRAY_BRACKET
    return head + "".join(lines) + tail


def mend(program: str) -> str:
    return re.sub(r"( \))+\n", "\n", program)


def _split(program: str) -> tuple[str, str, str]:
    match = EDITABLE.fullmatch(program)
    assert match
    return match[1], match[2], match[3]


def _statements(lines: list[str]) -> list[int]:
    return [index for index, line in enumerate(lines) if "= " in line and VALUE.search(line)]


def _change(lines: list[str], functions: list[str], rng: Random) -> None:
    index = rng.choice(_statements(lines))
    line, draw = lines[index], rng.random()
    if "+=" in line and draw < ADD_STATEMENT:
        lines.insert(index + 1, VALUE.sub(lambda value: _fresh(value[0], functions, rng), line))
    elif (
        "+=" in line and draw < ADD_STATEMENT + DROP_STATEMENT and "+=" in lines[index - 1] + lines[index + 1]
    ):
        del lines[index]
    else:
        value = rng.choice(list(VALUE.finditer(line)))
        lines[index] = line[: value.start()] + _nudged(value[0], functions, rng) + line[value.end() :]


def _nudged(value: str, functions: list[str], rng: Random) -> str:
    if value in ("True", "False"):
        return str(value == "False")
    if value.isdigit():
        return str(abs(int(value) + rng.choice((-2, -1, 1, 2))))
    if value[0].isalpha():
        return rng.choice([name for name in functions if name != value] or [value])
    step = max(abs(float(value)), 0.5) * 10 ** rng.uniform(-1.5, 0)
    return f"{float(value) + rng.gauss(0, step):.4f}"


def _fresh(value: str, functions: list[str], rng: Random) -> str:
    if value.isdigit():
        return str(rng.randint(1, 6))
    if value[0].isalpha():
        return rng.choice(functions or [value])
    return f"{rng.gauss(0, 0.5):.4f}"


def _borrow(block: str, others: Sequence[str], rng: Random) -> str | None:
    """Each part that differs in one other program is taken with even odds, and at least one is."""
    own = _parts(block)
    offers = [
        [(own[name], part) for name, part in _parts(other).items() if own.get(name, part) != part]
        for other in others
    ]
    if not any(offers):
        return None
    offer = rng.choice([offer for offer in offers if offer])
    for old, new in [swap for swap in offer if rng.random() < 0.5] or [rng.choice(offer)]:
        block = block.replace(old, new)
    return block


def _parts(text: str) -> dict[str, str]:
    return {part[1] or part[2]: part[0] for part in PART.finditer(text)}
