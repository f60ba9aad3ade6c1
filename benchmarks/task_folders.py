"""The tasks that the speed cases search on: sine_fit, and two made from it."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

TASKS = Path(__file__).resolve().parent / "tasks"
SINE_FIT = TASKS / "sine_fit"

_TERM = '''
def term_{number}(x):
    """A small correction near {centre:.3f}."""
    distance = x - ({centre:.3f})
    bump = 1 / (1.0 + 25.0 * distance * distance)
    return 0.001 * bump

'''
_WAITS = """
import time

def evaluate(path):
    time.sleep(1)
    return {"combined_score": 1.0}
"""


@contextlib.contextmanager
def _sine_fit_with(files: dict[str, str]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="skerry-benchmark-") as scratch:
        folder = Path(shutil.copytree(SINE_FIT, Path(scratch, "task")))
        for name, text in files.items():
            (folder / name).write_text(text)
        yield folder


def long_fit() -> contextlib.AbstractContextManager[Path]:
    """A program of 1,000 lines, all open to change, and an evaluator that imports NumPy and SciPy."""
    count = 143
    terms = "".join(_TERM.format(number=n, centre=4 * n / count - 2) for n in range(count))
    total = " + ".join(f"term_{n}(x)" for n in range(0, count, 10))
    block = f"{terms}\ndef approximate(x):\n    return 0.5 * x + {total}\n"
    program = f"# EVOLVE-BLOCK-START{block}# EVOLVE-BLOCK-END\n"
    given = {name: (TASKS / "long_fit" / name).read_text() for name in ("evaluator.py", "requirements.txt")}
    return _sine_fit_with({"init.py": program, **given})


def slow_evaluator() -> contextlib.AbstractContextManager[Path]:
    """It waits 1 s. Its score never changes, so no slot is taken to check a new best."""
    return _sine_fit_with({"evaluator.py": _WAITS})
