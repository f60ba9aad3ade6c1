"""A candidate's line of descent, by main parents, and what lies around one step of it."""

import math
from typing import NamedTuple

from django.db import connection
from django.db.models import Count, QuerySet
from django.http import Http404
from django.shortcuts import get_object_or_404
from pydantic import BaseModel, Field

from runs.analysis.records import Records
from runs.analysis.summaries import parent_score, stride_for
from runs.models import Candidate, Run
from runs.recorder import finite

MOST_ANCESTORS = 10_000
PATH_POINTS = 500
BRANCHES = 512
NEARBY = 5
CHILDREN = 8

_ANCESTORS = """
WITH RECURSIVE line (number, parent, score, is_record, depth) AS (
    SELECT number, parent, score, is_record, 1 FROM runs_candidate WHERE run_id = %s AND number = %s
    UNION ALL
    SELECT up.number, up.parent, up.score, up.is_record, line.depth + 1
    FROM line CROSS JOIN runs_candidate AS up
    WHERE up.run_id = %s AND up.number = line.parent AND line.depth < %s
)
SELECT number, score, is_record FROM line ORDER BY depth
"""


class Ancestor(NamedTuple):
    number: int
    score: float | None
    is_record: bool


class Step(BaseModel):
    number: int
    score: float | None
    change: float | None = Field(description="Against its main parent.")
    origin: str
    edit: str
    island: int | None
    flag: str
    is_record: bool
    parents: list[int]
    children: int


class Lineage(BaseModel):
    at: int = Field(description="The candidate in hand.")
    to: int = Field(description="Where the path ends.")
    path: list[int] = Field(description=f"Oldest first: the last {MOST_ANCESTORS:,} steps at most.")
    previous: int | None
    next: int | None
    previous_gain: int | None = Field(description="The nearest earlier step that beat all before it.")
    next_gain: int | None
    nearby: list[Step] = Field(description="The steps around the one in hand.")
    children: list[Step] = Field(description="Its best children.")
    drawn: list[tuple[int, float]] = Field(description="Numbers and scores along the path, with all records.")
    best_drawn: list[tuple[int, float]] = Field(
        description="The same for the best, if it is not on the path."
    )
    branches: list[tuple[int, float, int | None, float | None]] = Field(
        description="An even sample of the run: number, score, parent and the parent's score."
    )
    merged: bool = Field(exclude=True, description="Whether some records are left out of the lines.")


def ancestors(run: Run, number: int) -> list[Ancestor]:
    """Oldest first, ending with the candidate itself."""
    with connection.cursor() as cursor:
        cursor.execute(_ANCESTORS, [run.pk, number, run.pk, MOST_ANCESTORS])
        once_each = dict.fromkeys(cursor.fetchall())  # imported parents can form a loop
    return [Ancestor(*row) for row in reversed(once_each)]


def lineage(run: Run, *, at: int | None = None, to: int | None = None, whole: bool = False) -> Lineage:
    """The path to `to`, by default the best. If `at` is not on it, the path to `at`.

    Unless it is to be `whole`, a line has no more records than a chart can show.
    """
    best = run.candidate_count - 1 if run.best_number is None else run.best_number
    to = best if to is None else to
    chosen = get_object_or_404(run.candidates, number=to if at is None else at)
    if not (line := ancestors(run, to)):
        raise Http404(f"This run has no candidate {to}.")
    to_best = line if to == best else ancestors(run, best)
    if all(step.number != chosen.number for step in line):
        line = ancestors(run, chosen.number)
    path = [step.number for step in line]
    place, gains = path.index(chosen.number), _gains(line)
    first = max(0, min(place - NEARBY, len(path) - 2 * NEARBY - 1))
    window = path[first : first + 2 * NEARBY + 1]
    children = run.candidates.filter(parent=chosen.number).order_by("-standing", "number")[:CHILDREN]
    drawn, merged = _drawn(line, window, whole)
    best_drawn, best_merged = ([], False) if best in path else _drawn(to_best, [], whole)
    return Lineage(
        at=chosen.number,
        to=path[-1],
        path=path,
        previous=chosen.parent,
        next=path[place + 1] if place + 1 < len(path) else None,
        previous_gain=next((path[index] for index in reversed(gains) if index < place), None),
        next_gain=next((path[index] for index in gains if index > place), None),
        nearby=sorted(
            _steps(run, run.candidates.filter(number__in=window)), key=lambda s: window.index(s.number)
        ),
        children=_steps(run, children),
        drawn=drawn,
        best_drawn=best_drawn,
        merged=merged or best_merged,
        branches=_branches(run),
    )


def _gains(line: list[Ancestor]) -> list[int]:
    places, best = [], -math.inf
    for place, step in enumerate(line):
        if step.score is not None and step.score > best:
            best = step.score
            places.append(place)
    return places


def _drawn(line: list[Ancestor], kept: list[int], whole: bool) -> tuple[list[tuple[int, float]], bool]:
    """The points, and whether some records are left out."""
    records = Records[Ancestor].model_construct(kept=[step for step in line if step.is_record])
    if not whole:
        records.thin()
    stride, wanted = stride_for(len(line), PATH_POINTS), {*kept, *(step.number for step in line[-1:])}
    wanted.update(step.number for step in records.kept)
    points = [
        (number, score)
        for place, (number, score, _) in enumerate(line)
        if score is not None and (place % stride == 0 or number in wanted)
    ]
    return points, records.merged


def _steps(run: Run, rows: QuerySet[Candidate]) -> list[Step]:
    shown = [name for name in Step.model_fields if name not in ("change", "children")]
    found = list(rows.annotate(before=parent_score()).values(*shown, "before"))
    below = run.candidates.filter(parent__in=[row["number"] for row in found])
    counts = dict(below.values_list("parent").annotate(Count("number")))
    return [
        Step(**row, change=_change(row["before"], row["score"]), children=counts.get(row["number"], 0))
        for row in found
    ]


def _change(before: float | None, after: float | None) -> float | None:
    return None if before is None or after is None else finite(after - before)


def _branches(run: Run) -> list[tuple[int, float, int | None, float | None]]:
    numbers = range(0, run.candidate_count, stride_for(run.candidate_count, BRANCHES))
    rows = run.candidates.filter(number__in=numbers).annotate(before=parent_score())
    found = rows.values_list("number", "score", "parent", "before", "flag")
    return [
        (n, score, parent, before)
        for n, score, parent, before, flag in found
        if score is not None and not flag
    ]
