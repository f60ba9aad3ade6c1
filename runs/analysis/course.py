"""How the score rose against candidates, model calls, money and time."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import reduce
from itertools import accumulate
from operator import or_
from typing import Any, NamedTuple

from django.db.models import Q, QuerySet
from pydantic import Field
from typing_extensions import TypedDict

from runs.analysis.summaries import Part, stride_for
from runs.models import Candidate, ModelCall, Run
from runs.recorder import add_known

CHART_POINTS = 400

Row = tuple[int, float | None, str, bool, datetime, datetime | None]
Call = tuple[datetime, float | None]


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

    def extend(self, run: Run, upto: int) -> None:
        _extend_together({run.pk: self}, {run.pk: upto})

    def add(self, rows: list[Row], clocks: list[datetime], waiting: list[Call], upto: int) -> None:
        """`clocks` has the time before the first row and then at each. `waiting` is latest first."""
        stride, calls, cost = stride_for(upto, CHART_POINTS), self.calls, self.cost
        self.sample = [mark for mark in self.sample if mark.number % stride == 0]
        for (number, score, flag, is_record, _, _), clock in zip(rows, clocks[1:], strict=True):
            while waiting and waiting[-1][0] <= clock:
                calls, cost = calls + 1, add_known(cost, waiting.pop()[1])
            if is_record or number % stride == 0 or number == upto - 1:
                self.last = Mark(number, None if flag else score, clock.timestamp(), calls, cost)
                self.records += [self.last] * is_record
                self.sample += [self.last] * (number % stride == 0)
        self.upto, self.clock, self.calls, self.cost = upto, clocks[-1], calls, cost


def _extend_together(courses: dict[int, Course], ends: dict[int, int]) -> None:
    """By run id. It takes two queries, however many runs there are."""
    spans = [Q(run=pk, number__gte=it.upto, number__lt=ends[pk]) for pk, it in courses.items()]
    facts = ("number", "score", "flag", "is_record", "created_at", "call__created_at")
    rows = _by_run(Candidate.objects.filter(reduce(or_, spans)), facts)
    clocks = {}
    for pk, course in courses.items():
        rows[pk].sort()
        times = (max(recorded, called or recorded) for *_, recorded, called in rows[pk])
        clocks[pk] = list(accumulate(times, max, initial=course.clock))
    spans = [Q(run=pk, created_at__gt=times[0], created_at__lte=times[-1]) for pk, times in clocks.items()]
    calls = _by_run(ModelCall.objects.filter(reduce(or_, spans)), ("created_at", "cost"))
    for pk, course in courses.items():
        waiting = sorted(calls[pk], key=lambda call: (call[0], call[1] or 0), reverse=True)
        course.add(rows[pk], clocks[pk], waiting, ends[pk])


def _by_run(rows: QuerySet[Any], names: Sequence[str]) -> defaultdict[int, list[Any]]:
    grouped = defaultdict(list)
    for row in rows.values_list("run", *names):
        grouped[row[0]].append(row[1:])
    return grouped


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
    return progress_of([run])[run.pk]


def progress_of(runs: Sequence[Run]) -> dict[int, Progress]:
    """By run id, for one run or a few dozen."""
    courses = Course.saved_for(runs)
    _extend_together(courses, {run.pk: courses[run.pk].within_reach(run) for run in runs})
    return {run.pk: _progress(run, courses[run.pk]) for run in runs}


def _progress(run: Run, course: Course) -> Progress:
    start = run.created_at.timestamp()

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
