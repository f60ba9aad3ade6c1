"""Scores in under a millisecond, so that a benchmark measures the engine. Every engine uses this file."""

import math
from collections.abc import Callable
from pathlib import Path

POINTS = [step / 25 for step in range(-50, 51)]


def evaluate(path: str | Path) -> dict[str, float]:
    program: dict[str, Callable[[float], float]] = {}
    exec(Path(path).read_text(), program)
    errors = [program["approximate"](x) - math.sin(x) for x in POINTS]
    rmse = math.hypot(*errors) / math.sqrt(len(POINTS))
    return {"combined_score": 1 / (1 + rmse), "validity": 1.0}
