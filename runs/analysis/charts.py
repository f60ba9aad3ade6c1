"""Charts as data for runs/charts.js. A point is its x, its y and the candidate that a click opens."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from django.urls import reverse

from portal.text import shorten, time_unit
from runs.analysis.comparing import Compared
from runs.analysis.course import Point, Progress
from runs.analysis.lineage import Lineage
from runs.analysis.metrics import Scatter
from runs.analysis.yields import Yields
from runs.models import Run

Chart = dict[str, Any]
Spot = tuple[float, float | None, int | None]
AxisName = Literal["number", "calls", "cost", "seconds"]

AXES: dict[AxisName, str] = {"number": "Candidates", "calls": "Calls", "cost": "Cost", "seconds": "Time"}
MOST_ISLANDS = 12
GREY = None


def _series(label: str, kind: str, colour: int | None, link: str, points: Iterable[Spot | None]) -> Chart:
    return {"label": shorten(label, 60), "kind": kind, "colour": colour, "link": link, "points": list(points)}


def _link(run_id: int) -> str:
    return reverse("run-tab", args=[run_id, "candidates"]) + "{}/"


def _floor(scores: Sequence[float]) -> float:
    """One very bad candidate would flatten the line, so others are drawn only to a little below it."""
    low, high = min(scores, default=0), max(scores, default=0)
    return low - (high - low or float("inf")) / 2


@dataclass(frozen=True)
class Axis:
    name: AxisName
    title: str
    unit: int
    choices: dict[AxisName, str]

    @classmethod
    def choose(cls, wanted: str, lines: Sequence[Sequence[Point]], unpriced: bool) -> "Axis":
        """Of those along which some line moves."""
        ends = [line[-1] for line in lines if line]
        choices = {
            n: label for n, label in AXES.items() if n in (wanted, "number") or any(p[n] for p in ends)
        }
        name: AxisName = next((each for each in choices if each == wanted), "number")
        title, unit = "Candidate", 1
        if name == "seconds":
            title, unit = time_unit(max((point["seconds"] for point in ends), default=0))
        elif name == "cost":
            title = "US dollars, at least: some calls have no price" if unpriced else "US dollars"
        elif name == "calls":
            title = "Model calls"
        return cls(name, title, unit, choices)

    def place(self, points: Sequence[Point]) -> list[Spot]:
        """A line with no known cost has no place along the cost. One that has starts from nothing."""
        if all(point[self.name] is None for point in points):
            return []
        known = [p for p in points if p["calls"] is not None or self.name in ("number", "seconds")]
        return [(_short((p[self.name] or 0) / self.unit), p["score"], p["number"]) for p in known]

    def climb(self, best: Sequence[Point]) -> list[Spot]:
        """Its last point only draws the line out to the run's end, so it opens the best."""
        spots = self.place(best)
        if len(spots) > 1 and spots[-1][1] == spots[-2][1]:
            spots[-1] = (*spots[-1][:2], spots[-2][2])
        return spots


def _short(value: float) -> float:
    return int(value) if value.is_integer() else float(f"{value:.6g}")


def progress(run: Run, found: Progress, wanted: str) -> Chart:
    axis = Axis.choose(wanted, [found["best"]], run.unpriced_calls > 0)
    floor = _floor([point["score"] or 0 for point in found["best"]])
    sample = [point for point in found["sample"] if (point["score"] or 0) >= floor]
    series = [
        _series("Best so far", "steps", 0, _link(run.pk), axis.climb(found["best"])),
        _series("A sample of all candidates", "dots", GREY, _link(run.pk), axis.place(sample)),
    ]
    return _against(axis, series) | {"merged": "merged" in found}


def overlay(runs: Sequence[Compared], wanted: str) -> Chart:
    axis = Axis.choose(wanted, [run.best for run in runs], any(run.unpriced_calls for run in runs))
    series = [
        _series(f"{run.id}: {run.name}", "steps", place, _link(run.id), axis.climb(run.best))
        for place, run in enumerate(runs)
    ]
    left_out = [run.id for run, line in zip(runs, series, strict=True) if run.best and not line["points"]]
    return _against(axis, series) | {"left_out": left_out, "merged": any(run.merged for run in runs)}


def _against(axis: Axis, series: list[Chart]) -> Chart:
    return {"x": axis.title, "y": "Score", "series": series, "axis": axis.name, "axes": axis.choices}


def islands(run: Run, found: Yields) -> Chart:
    leading = sorted((it for it in found.islands if it.best), key=lambda it: -it.best[-1][1])[:MOST_ISLANDS]
    series = [
        _series(
            f"Island {island.tally.name}",
            "steps",
            place,
            _link(run.pk),
            [*((n, score, n) for n, score in island.best), (found.covered - 1, *island.best[-1][::-1])],
        )
        for place, island in enumerate(it for it in found.islands if it in leading)
    ]
    return {"x": "Candidate", "y": "Best score on the island", "series": series, "merged": found.merged}


def scatter(run: Run, found: Scatter) -> Chart:
    layers = [
        ("Pareto front", "line", 0, found.front),
        ("Set a record", "dots", 1, found.records),
        (
            "All candidates" if len(found.sample) == found.count else "A sample of all",
            "dots",
            GREY,
            found.sample,
        ),
    ]
    series = [
        _series(label, kind, colour, _link(run.pk), ((x, y, number) for number, x, y in points))
        for label, kind, colour, points in layers
    ]
    return {"x": found.x, "y": found.y, "series": series, "plane": True, "merged": found.merged}


def tree(found: Lineage, best: int | None) -> Chart:
    link = f"?to={found.to}&at={{}}"
    floor = _floor([score for _, score in found.drawn + found.best_drawn])
    others = [branch for branch in found.branches if branch[1] >= floor]
    edges: list[Spot | None] = []
    for number, score, parent, before in others:
        if parent is not None and before is not None and before >= floor:
            edges += [(parent, before, None), (number, score, None), None]
    path = [(number, score, number) for number, score in found.drawn]
    series = [
        _series(f"#{found.at}", "ring", 1, link, (spot for spot in path if spot[2] == found.at)),
        _series(
            "Path to the best" if found.to == best else f"Path to #{found.to}",
            "line",
            2 * (found.to != best),
            link,
            path,
        ),
        _series("Path to the best", "line", 0, "?at={}", ((n, score, n) for n, score in found.best_drawn)),
        _series("Others", "dots", GREY, link, ((n, score, n) for n, score, *_ in others)),
        _series("", "edges", GREY, "", edges),
    ]
    series = [each for each in series if each["points"]]
    return {"x": "Candidate", "y": "Score", "series": series, "merged": found.merged}
