"""The Pareto front of two columns with a value for each candidate."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
Numbers = NDArray[np.intp]

TRIAL_POINTS = 4000


def column(pieces: Iterable[tuple[int, bytes]], length: int) -> Values:
    whole = np.full(length, np.nan)
    for end, content in pieces:
        values = np.frombuffer(content)
        whole[end - len(values) : end] = values
    return whole


def evenly(numbers: Numbers, most: int) -> Numbers:
    """Both ends are kept."""
    return numbers if len(numbers) <= most else numbers[np.linspace(0, len(numbers) - 1, most, dtype=np.intp)]


class Plane:
    def __init__(self, x: Values, y: Values) -> None:
        self.x, self.y = x, y
        self.has_both = ~(np.isnan(x) | np.isnan(y))
        self.numbers = np.flatnonzero(self.has_both)

    def points(self, numbers: Numbers | list[int]) -> list[tuple[int, float, float]]:
        chosen = np.array(numbers, np.intp)
        chosen = chosen[self.has_both[chosen]]
        return list(zip(chosen.tolist(), self.x[chosen].tolist(), self.y[chosen].tolist(), strict=True))

    def front(self, high_x: bool, high_y: bool) -> Numbers:
        """Those that no other matches on one metric and beats on the other. Of equals, the earliest."""
        x, y = -self.x if high_x else self.x, -self.y if high_y else self.y
        # Sorting a million points is slow. A sample's front rules out nearly all of them without it.
        trial = _lowest(x, y, evenly(self.numbers, TRIAL_POINTS))
        bounds = np.concatenate([[np.inf], x[trial]])
        hopeful = x <= bounds[np.searchsorted(y[trial], y)]
        return _lowest(x, y, np.flatnonzero(hopeful & self.has_both))


def _lowest(x: Values, y: Values, numbers: Numbers) -> Numbers:
    ordered = numbers[np.lexsort((x[numbers], y[numbers]))]
    lowest_before = np.minimum.accumulate(np.concatenate([[np.inf], x[ordered]]))[:-1]
    return ordered[x[ordered] < lowest_before]
