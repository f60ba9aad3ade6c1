"""What the loopback model says: the program it was shown, with a number changed."""

import itertools
import random
import re

from fleet.engine.tuner import perturb

FENCED = re.compile(r"^(`{3,})([^`\n]*)\n(.*?)^\1[ \t]*$", re.MULTILINE | re.DOTALL)
PREAMBLE = "<NAME>nudge</NAME>\n<DESCRIPTION>Change a number.</DESCRIPTION>\n"


class NumberChanger:
    """The default `reply`. The same requests in the same order get the same answers."""

    def __init__(self, seed=0):
        self._rng = random.Random(seed)
        self._proposed = set()

    def __call__(self, body):
        messages = body["messages"]
        question = next((m["content"] for m in reversed(messages) if m["role"] == "user"), "")
        blocks = FENCED.findall(question)
        if not blocks:
            return "I see no program to improve."
        fence, language, program = blocks[-1]
        changed = self._change(program)
        if any("<<<<<<< SEARCH" in message["content"] for message in messages):
            return f"{PREAMBLE}<DIFF>\n{search_and_replace(program, changed)}</DIFF>"
        return f"{PREAMBLE}<CODE>\n{fence}{language}\n{changed}{fence}\n</CODE>"

    def _change(self, program):
        # An engine may skip a text it has seen, so repeats would flatter it in a benchmark.
        for _ in range(20):
            changed = perturb(program, self._rng) or program
            if hash(changed) not in self._proposed:
                break
        self._proposed.add(hash(changed))
        return changed


def search_and_replace(old, new):
    """One edit of whole lines, widened until it matches in one place only."""
    old_lines, new_lines = old.splitlines(keepends=True), new.splitlines(keepends=True)
    differing = [i for i, (a, b) in enumerate(zip(old_lines, new_lines, strict=True)) if a != b] or [0]
    for margin in itertools.count():
        lines = slice(max(0, differing[0] - margin), differing[-1] + 1 + margin)
        search = "".join(old_lines[lines])
        if old.find(search) == old.rfind(search):
            break
    return f"<<<<<<< SEARCH\n{search}=======\n{''.join(new_lines[lines])}>>>>>>> REPLACE\n"
