"""How the score rose against candidates, model calls, money and time."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import reduce
from itertools import accumulate, chain
from operator import or_
from typing import Any, NamedTuple, NotRequired

import orjson
from django.db.models import Q, QuerySet
from pydantic import Field, PrivateAttr
from typing_extensions import TypedDict

from portal import bulk
from runs.analysis.records import Records
from runs.analysis.summaries import Part, stride_for
from runs.models import Candidate, ModelCall, Run
from runs.recorder import add_known

CHART_POINTS = 400
_RECORDS = "records"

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
    records: Records[Mark] = Field(default_factory=Records[Mark])
    sample: list[Mark] = Field(default_factory=list)
    last: Mark | None = None
    _fresh: list[Mark] = PrivateAttr(default_factory=list)
    _first: int = 0

    def extend(self, run: Run, upto: int) -> None:
        _extend_together({run.pk: self}, {run.pk: upto})

    def add(self, rows: list[Row], clocks: list[datetime], waiting: list[Call], upto: int) -> None:
        """`clocks` has the time before the first row and then at each. `waiting` is latest first."""
        stride, calls, cost = stride_for(upto, CHART_POINTS), self.calls, self.cost
        fresh = self._fresh = []
        self._first = self.upto
        self.sample = [mark for mark in self.sample if mark.number % stride == 0]
        for (number, score, flag, is_record, _, _), clock in zip(rows, clocks[1:], strict=True):
            while waiting and waiting[-1][0] <= clock:
                calls, cost = calls + 1, add_known(cost, waiting.pop()[1])
            if is_record or number % stride == 0 or number == upto - 1:
                self.last = Mark(number, None if flag else score, clock.timestamp(), calls, cost)
                if is_record:
                    self.records.add(self.last)
                    fresh.append(self.last)
                self.sample += [self.last] * (number % stride == 0)
        self.upto, self.clock, self.calls, self.cost = upto, clocks[-1], calls, cost

    def fresh_contents(self) -> dict[str, bytes]:
        return {_RECORDS: orjson.dumps(self._fresh, default=tuple)} if self._fresh else {}

    def every_record(self, run: Run) -> Sequence[Sequence[Any]]:
        """The fields of each one's Mark."""
        if not self.records.merged:
            return self.records.kept
        saved = run.summaries.filter(part=_RECORDS, upto__lte=self._first).order_by("upto")
        pieces = bulk.read_binary(saved.values_list("content"))
        return [*chain.from_iterable(orjson.loads(piece) for (piece,) in pieces), *self._fresh]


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
    merged: NotRequired[bool]
    """Present if some records are left out."""


def progress(run: Run, *, whole: bool = False) -> Progress:
    """The records and then the latest candidate, over an even sample of all.

    Unless it is to be `whole`, it has no more records than a chart can show.
    """
    return progress_of([run], whole=whole)[run.pk]


def progress_of(runs: Sequence[Run], *, whole: bool = False) -> dict[int, Progress]:
    """By run id, for one run or a few dozen."""
    courses = Course.saved_for(runs)
    _extend_together(courses, {run.pk: courses[run.pk].within_reach(run) for run in runs})
    return {run.pk: _progress(run, courses[run.pk], whole) for run in runs}


def _progress(run: Run, course: Course, whole: bool) -> Progress:
    start = run.created_at.timestamp()

    def point(number: int, score: float | None, at: float, calls: int | None, cost: float | None) -> Point:
        seconds = round(max(0, at - start), 3)
        return {"number": number, "seconds": seconds, "score": score, "calls": calls, "cost": cost}

    best = [point(*mark) for mark in (course.every_record(run) if whole else course.records.kept)]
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
    result = Progress(best=best, sample=[each for each in sample if each["score"] is not None])
    if course.records.merged and not whole:
        result["merged"] = True
    return result
