"""How the score rose against candidates, model calls, money and time."""

from datetime import UTC, datetime
from itertools import accumulate
from typing import NamedTuple

from django.db.models import QuerySet
from pydantic import Field
from typing_extensions import TypedDict

from runs.analysis.summaries import Part, stride_for
from runs.models import Candidate, Run
from runs.recorder import add_known

CHART_POINTS = 400


class Mark(NamedTuple):
    number: int
    score: float | None
    at: float
    calls: int
    cost: float | None


class Course(Part):
    """A candidate is charged with every call made by its time, whether or not the call led to one."""

    name = "course"
    clock: datetime = datetime.fromtimestamp(0, UTC)
    calls: int = 0
    cost: float | None = None
    records: list[Mark] = Field(default_factory=list)
    sample: list[Mark] = Field(default_factory=list)
    last: Mark | None = None

    def take(self, run: Run, rows: QuerySet[Candidate], upto: int) -> None:
        found = list(
            rows.values_list("number", "score", "flag", "is_record", "created_at", "call__created_at")
        )
        times = (max(recorded, called or recorded) for *_, recorded, called in found)
        clocks = list(accumulate(times, max, initial=self.clock))
        made = run.calls.filter(created_at__gt=self.clock, created_at__lte=clocks[-1])
        waiting = list(made.order_by("created_at", "pk").values_list("created_at", "cost"))[::-1]
        stride, calls, cost = stride_for(upto, CHART_POINTS), self.calls, self.cost
        self.sample = [mark for mark in self.sample if mark.number % stride == 0]
        for (number, score, flag, is_record, *_), clock in zip(found, clocks[1:], strict=True):
            while waiting and waiting[-1][0] <= clock:
                calls, cost = calls + 1, add_known(cost, waiting.pop()[1])
            if is_record or number % stride == 0 or number == upto - 1:
                self.last = Mark(number, None if flag else score, clock.timestamp(), calls, cost)
                self.records += [self.last] * is_record
                self.sample += [self.last] * (number % stride == 0)
        self.clock, self.calls, self.cost = clocks[-1], calls, cost


class Point(TypedDict):
    number: int
    seconds: float
    score: float | None
    calls: int | None
    """Null while a worker is catching up."""
    cost: float | None
    """Of the calls whose cost is known."""


class Progress(TypedDict):
    best: list[Point]
    sample: list[Point]


def progress(run: Run) -> Progress:
    """Every record and then the latest candidate, over an even sample of all."""
    course, start = Course.current(run), run.created_at.timestamp()

    def point(number: int, score: float | None, at: float, calls: int | None, cost: float | None) -> Point:
        seconds = round(max(0, at - start), 3)
        return {"number": number, "seconds": seconds, "score": score, "calls": calls, "cost": cost}

    best = [point(*mark) for mark in course.records]
    sample = [point(*mark) for mark in dict.fromkeys([*course.sample, course.last]) if mark]
    if course.upto < run.candidate_count:
        later = run.candidates.filter(number__range=(course.upto, run.candidate_count - 1))
        stride = stride_for(run.candidate_count, CHART_POINTS)
        numbers = [*range(0, run.candidate_count, stride), run.candidate_count - 1]
        sample = [each for each in sample if each["number"] % stride == 0]
        sampled = run.candidates.filter(number__in=[number for number in numbers if number >= course.upto])
        for points, rows in ((best, later.filter(is_record=True)), (sample, sampled)):
            found = rows.order_by("number").values_list("number", "score", "flag", "created_at")
            points.extend(
                point(n, None if flag else s, at.timestamp(), None, None) for n, s, flag, at in found
            )
    if best and sample and sample[-1]["number"] > best[-1]["number"]:
        best.append({**sample[-1], "score": best[-1]["score"]})
    return {"best": best, "sample": [each for each in sample if each["score"] is not None]}
