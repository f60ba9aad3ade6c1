"""As sine_fit's, but with the libraries that real evaluators import. Every engine uses this file."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy import integrate

POINTS = np.linspace(-2, 2, 101)


def evaluate(path: str | Path) -> dict[str, float]:
    program: dict[str, Callable[[np.ndarray], np.ndarray]] = {}
    exec(Path(path).read_text(), program)
    errors = program["approximate"](POINTS) - np.sin(POINTS)
    rmse = float(np.sqrt(integrate.simpson(errors**2, x=POINTS) / 4))
    return {"combined_score": 1 / (1 + rmse), "validity": 1.0}
