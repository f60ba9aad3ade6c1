"""Keeps a chart small when a run has more records than a screen has pixels. The API's answers stay whole."""

from collections.abc import Callable
from typing import Any

import orjson

from runs.analysis.charts import Chart, Spot

MOST_BYTES = 200_000
GRIDS = (2048, 1024, 512, 256, 128, 64, 32)
"""Cells along each axis. Each halves the one before, so merging again moves no point out of its cell."""


def fitted(chart: Chart) -> Chart:
    """Points of a series that share a cell become the last of them, on the finest grid that fits."""
    for cells in GRIDS:
        if len(orjson.dumps(chart)) <= MOST_BYTES:
            break
        if cells == GRIDS[0]:
            spots = [spot for each in chart["series"] for spot in each["points"] if spot]
            across, up = (_share([spot[axis] for spot in spots]) for axis in (0, 1))
        series = [
            each if each["kind"] == "edges" else each | {"points": _merged(each["points"], across, up, cells)}
            for each in chart["series"]
        ]
        chart = chart | {"series": series, "merged": True}
    return chart


Share = Callable[[Any], float]


def _share(values: list[float]) -> Share:
    """Where a value lies between the lowest and the highest. Halves cannot overflow."""
    low = min(values) / 2
    span = max(values) / 2 - low or 1
    return lambda value: (value / 2 - low) / span


def _merged(spots: list[Spot], across: Share, up: Share, cells: int) -> list[Spot]:
    """The first stays too, so that a line starts where it did."""
    by_cell = {(int(across(spot[0]) * cells), int(up(spot[1]) * cells)): spot for spot in spots[1:]}
    return [*spots[:1], *by_cell.values()]
