"""A seeded stand-in for a language model. It sees only the request, and no rule names an engine.

It reads neither scores nor advice, and makes the same change in whichever format it is asked to answer.
"""

import itertools
import re
from random import Random
from typing import Any

from benchmarks.quality.variation import EDITABLE, mend, reword, spoil, vary

FENCED = re.compile(r"^(`{3,})[^`\n]*\n(.*?)^\1[ \t]*$", re.MULTILINE | re.DOTALL)
REPORTED_ERROR = re.compile(r"\w+Error\b")
PROSE = "The program could be improved by tuning its values more carefully."

ANSWERS = {"sound": 76, "broken edit": 6, "broken program": 7, "repeat": 4, "reworded": 4, "prose": 3}
MENDS_IF_TOLD = 0.9
MENDS_UNTOLD = 0.3


class SimulatedModel:
    """A `reply` for the loopback server. With one seed, the nth call has the same luck for any engine."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.calls = 0

    def __call__(self, body: dict[str, Any]) -> str:
        self.calls += 1
        rng = Random(f"{self.seed}:{self.calls}")
        messages = body["messages"]
        question = "\n".join(message["content"] for message in messages if message["role"] == "user")
        blocks = [text for _, text in FENCED.findall(question)]
        program = next((text for text in reversed(blocks) if EDITABLE.fullmatch(text)), None)
        [answer] = rng.choices(list(ANSWERS), list(ANSWERS.values()))
        if program is None or answer == "prose":
            return PROSE

        odds = MENDS_IF_TOLD if REPORTED_ERROR.search(question) else MENDS_UNTOLD
        if rng.random() < odds and mend(program) != program:
            changed = mend(program)
        elif answer == "repeat":
            changed = vary(program, [], Random(f"{self.seed}:{program}"))  # its pet idea for this program
        elif answer == "reworded":
            changed = reword(program, rng)
        else:
            changed = vary(program, blocks, rng)
        if answer == "broken program":
            changed = spoil(changed, rng)

        wants_edit = any("<<<<<<< SEARCH" in message["content"] for message in messages)
        write = _as_edit if wants_edit else _as_whole
        return "Here is an improvement.\n\n" + write(program, changed, answer == "broken edit")


def _as_whole(program: str, changed: str, broken: bool) -> str:
    return f"```python\n{changed[: len(changed) // 2]}" if broken else f"```python\n{changed}```\n"


def _as_edit(program: str, changed: str, broken: bool) -> str:
    """One block of whole lines, widened until it matches in one place only."""
    old, new = program.splitlines(keepends=True), changed.splitlines(keepends=True)
    before = _shared(old, new)
    after = _shared(old[before:][::-1], new[before:][::-1])
    for margin in itertools.count(1):
        start, kept = max(0, before - margin), max(0, after - margin)
        search, replace = ("".join(lines[start : len(lines) - kept]) for lines in (old, new))
        if program.find(search) == program.rfind(search):
            break
    if broken:
        search = "result = compute(settings)\n"
    return f"<<<<<<< SEARCH\n{search}=======\n{replace}>>>>>>> REPLACE\n"


def _shared(old: list[str], new: list[str]) -> int:
    """How many lines both start with."""
    return sum(itertools.takewhile(bool, map(str.__eq__, old, new)))
