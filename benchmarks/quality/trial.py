"""One search of one task, as the best score after each model call."""

import contextlib
import itertools
import math
from collections.abc import Iterable, Iterator
from pathlib import Path

from benchmarks.quality.simulated_model import SimulatedModel
from tests.fakes.model_server import ModelServer

CALLS = 500
TASKS = [Path(__file__).resolve().parents[1] / "tasks" / name for name in ("equalizer", "knapsack", "waves")]

Curve = list[float]


def curve_of(scores: Iterable[float | None]) -> Curve:
    """`scores` has one entry for each call, None if nothing valid came of it. No task scores below 0."""
    return list(itertools.accumulate((score or 0.0 for score in scores), max))


def calls_to_reach(target: float, curve: Curve) -> float:
    return next((call for call, score in enumerate(curve, 1) if score >= target), math.inf)


@contextlib.contextmanager
def served_model(seed: int) -> Iterator[str]:
    """Yield the model's base URL, and check afterwards that the engine made exactly its share of calls."""
    model = SimulatedModel(seed)
    with ModelServer(reply=model, keep_requests=False) as server:
        yield server.url
    if model.calls != CALLS:
        raise RuntimeError(f"The engine made {model.calls} calls instead of {CALLS}.")
