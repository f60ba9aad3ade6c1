"""Any two metrics against each other. Each is saved as a column of numbers, so that any front is exact."""

import math
from array import array
from collections.abc import Iterator
from typing import Any

from pydantic import Field, PrivateAttr

from portal import bulk
from portal.errors import InvalidArgumentError
from runs.analysis.records import Records
from runs.analysis.summaries import Part, View
from runs.models import SET_ASIDE, Purpose, Run

SCORE, SECONDS = "score", "evaluation_seconds"
MOST_METRICS = 64
LONGEST_NAME = 100
SAMPLE_POINTS = FRONT_POINTS = 1000
_COLUMN = "column "

Pair = tuple[int, float, float]


class Columns(Part):
    """Of valid, unflagged candidates, as the search evaluated them. NaN stands where there is no value."""

    name = "metrics"
    names: list[str] = Field(default_factory=lambda: [SCORE])
    records: Records[tuple[int]] = Field(default_factory=Records[tuple[int]])
    _fresh: "dict[str, array[float]]" = PrivateAttr(default_factory=dict)
    _first: int = 0

    def extend(self, run: Run, upto: int) -> None:
        rows, first, self.upto = self.next_rows(run, upto), self.upto, upto
        blank = array("d", [math.nan]) * (upto - first)
        fresh = {name: array("d", blank) for name in self.names}
        found = rows.order_by("number", "evaluations__pk").values_list(
            "number", "standing", "evaluations__purpose", "evaluations__seconds", "evaluations__metrics"
        )
        for number, score, purpose, seconds, metrics in found:
            if score <= SET_ASIDE:
                continue
            fresh[SCORE][number - first] = score
            for name, value in _numbers(metrics, seconds) if purpose == Purpose.SEARCH else ():
                if name not in fresh and len(fresh) < MOST_METRICS and len(name) <= LONGEST_NAME:
                    fresh[name] = array("d", blank)
                if name in fresh:
                    fresh[name][number - first] = value
        for record in rows.filter(is_record=True).values_list("number"):
            self.records.add(record)
        self.names, self._fresh, self._first = list(fresh), fresh, first

    def fresh_contents(self) -> dict[str, bytes]:
        return {_COLUMN + name: values.tobytes() for name, values in self._fresh.items()}

    def pieces(self, run: Run, name: str) -> list[tuple[int, bytes]]:
        """One whole column: each stretch of it, with the number at which that ends."""
        saved = run.summaries.filter(part=_COLUMN + name, upto__lte=self._first)
        pieces = bulk.read_binary(saved.values_list("upto", "content"))
        return [*pieces, (self.upto, self._fresh[name].tobytes())]


def _numbers(metrics: Any, seconds: float | None) -> Iterator[tuple[str, float]]:
    for name, value in sorted(metrics.items()) if isinstance(metrics, dict) else ():
        label = f"metrics.{name}" if name in (SCORE, SECONDS) else name
        inner = sorted(value.items()) if isinstance(value, dict) else [("", value)]
        for key, each in inner:
            if type(each) in (int, float) and abs(each) < 1e308:
                yield f"{label}.{key}" if key else label, each
    if seconds is not None:
        yield SECONDS, seconds


class Scatter(View):
    """Each point is a candidate's number, its x and its y."""

    names: list[str] = Field(description="The metrics to choose from.")
    x: str
    y: str
    x_goal: str
    y_goal: str
    count: int = Field(description="How many candidates have both metrics.")
    front_count: int
    front: list[Pair] = Field(description=f"The Pareto front, best y first: up to {FRONT_POINTS}, evenly.")
    records: list[Pair] = Field(description="Every candidate that set a record.")
    sample: list[Pair]


def scatter(
    run: Run, *, x: str = "", y: str = "", x_goal: str = "", y_goal: str = "", whole: bool = False
) -> Scatter:
    """Unless it is to be `whole`, it has no more records than a chart can show."""
    from runs.analysis import pareto  # NumPy, which no other page or worker should wait for

    columns = Columns.current(run)
    names = columns.names
    for name in filter(None, (x, y)):
        if name not in names:
            raise InvalidArgumentError(
                f"This run has no metric {name[:LONGEST_NAME]!r}. It has: {', '.join(names)}."
            )
    y = y or SCORE
    x = x or next((name for name in names if name not in (y, "combined_score", "validity")), SCORE)
    x_goal, y_goal = x_goal or _likely_goal(x), y_goal or _likely_goal(y)
    plane = pareto.Plane(*(pareto.column(columns.pieces(run, name), columns.upto) for name in (x, y)))
    front = plane.front(x_goal == "high", y_goal == "high")
    every_record = run.candidates.filter(is_record=True).order_by("number")
    records = every_record.values_list("number") if whole else columns.records.kept
    return Scatter(
        covered=columns.upto,
        merged=columns.records.merged and not whole,
        names=names,
        x=x,
        y=y,
        x_goal=x_goal,
        y_goal=y_goal,
        count=len(plane.numbers),
        front_count=len(front),
        front=plane.points(pareto.evenly(front, FRONT_POINTS)),
        records=plane.points([number for (number,) in records if number < columns.upto]),
        sample=plane.points(pareto.evenly(plane.numbers, SAMPLE_POINTS)),
    )


def _likely_goal(name: str) -> str:
    costs = (
        "time",
        "seconds",
        "latency",
        "memory",
        "size",
        "length",
        "cost",
        "error",
        "loss",
        "mse",
        "distance",
    )
    return "low" if any(word in name.lower() for word in costs) and SCORE not in name.lower() else "high"
