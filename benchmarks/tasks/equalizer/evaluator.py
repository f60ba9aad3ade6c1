"""Smooth and numeric: one optimum, at the end of a narrow valley."""

import math
from pathlib import Path

BANDS = 12
POINTS = [step / 4 for step in range(4 * BANDS - 3)]
RESPONSES = [[math.exp(-((x - band) ** 2) / 2) for band in range(BANDS)] for x in POINTS]
IDEAL = [1.8, -0.6, 0.9, 2.2, -1.1, 0.2, 1.4, -0.8, -1.5, 0.7, 2.0, -0.3]


def evaluate(path: str | Path) -> dict[str, float]:
    program: dict[str, float] = {}
    exec(Path(path).read_text(), program)
    offsets = [program[f"gain_{band:02}"] - ideal for band, ideal in enumerate(IDEAL)]
    errors = [sum(map(float.__mul__, row, offsets)) for row in RESPONSES]
    rmse = math.hypot(*errors) / math.sqrt(len(errors))
    return {"combined_score": 1 / (1 + rmse), "worst_error": max(map(abs, errors))}
