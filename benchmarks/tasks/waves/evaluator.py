"""Structural: four functions grow term by term and are scored apart, so good ones can be combined."""

import math
from collections.abc import Callable
from math import cos, sin, tanh
from pathlib import Path

POINTS = [step / 5 for step in range(-15, 16)]
SIGNALS = {
    "north": [1.2 * sin(2 * x) - 0.7 * cos(5 * x) + 0.4 * tanh(x) for x in POINTS],
    "east": [0.9 * cos(3 * x) + 0.8 * sin(x) - 0.5 * sin(4 * x) for x in POINTS],
    "south": [-1.1 * tanh(3 * x) + 0.6 * cos(2 * x) + 0.5 * sin(6 * x) for x in POINTS],
    "west": [1.0 * cos(x) - 0.9 * sin(3 * x) + 0.4 * cos(4 * x) for x in POINTS],
}


def evaluate(path: str | Path) -> dict[str, float]:
    program: dict[str, Callable[[float], float]] = {}
    exec(Path(path).read_text(), program)
    fits = {
        name: 1 / (1 + math.dist(list(map(program[name], POINTS)), signal) / math.sqrt(len(POINTS)))
        for name, signal in SIGNALS.items()
    }
    return {"combined_score": sum(fits.values()) / len(fits), **fits}
