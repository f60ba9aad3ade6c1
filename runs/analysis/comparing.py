"""Any runs beside each other: all of them in outline, and two in full."""

from collections.abc import Sequence
from typing import Any

from django.http import Http404
from pydantic import BaseModel, Field

from portal.errors import InvalidArgumentError
from portal.highlighting import unified_diff
from portal.models import User
from runs import selectors
from runs.analysis import setups
from runs.analysis.course import Point, progress_of
from runs.models import Evaluation, Purpose, Run
from runs.registries import backend_of


class Standing(BaseModel):
    id: int
    name: str
    backend: str
    backend_label: str
    state: str
    evaluator: str | None = Field(description="The same letter for the same evaluator. Null if unknown.")
    best_score: float | None
    best_number: int | None
    candidates: int
    valid_count: int
    call_count: int
    cost: float | None
    unpriced_calls: int


class Compared(Standing):
    best: list[Point] = Field(description="Every record, then the latest candidate.")
    merged: bool = Field(exclude=True, description="Whether some records are left out.")


class Text(BaseModel):
    title: str
    a: str | None
    b: str | None
    diff: str | None = Field(description="Empty if they are the same, and null unless both runs have it.")


class Winner(BaseModel):
    number: int
    score: float | None
    files: dict[str, str]
    metrics: dict[str, Any]


class Pair(BaseModel):
    a: int
    b: int
    texts: list[Text]
    winner_a: Winner | None
    winner_b: Winner | None
    winners_diff: str | None


class Comparison(BaseModel):
    runs: list[Compared]
    warnings: list[str]
    pair: Pair | None = Field(description="Null where there is one run.")


def standings(runs: Sequence[Run]) -> tuple[list[Standing], list[str]]:
    """With warnings about their evaluators."""
    labels = setups.evaluator_labels(runs)
    rows = [
        Standing.model_validate(
            vars(run)
            | {
                "backend_label": backend_of(run).label,
                "evaluator": labels.get(run.pk),
                "candidates": run.candidate_count,
            }
        )
        for run in runs
    ]
    return rows, setups.evaluator_warnings(runs, labels)


def compare(
    user: User, *, runs: list[int], a: int | None = None, b: int | None = None, whole: bool = False
) -> Comparison:
    found = Run.visible_to(user).in_bulk(runs)
    if missing := [pk for pk in runs if pk not in found]:
        raise Http404(f"There is no run {missing[0]} in your teams.")
    if {a, b} - {None, *runs}:
        raise InvalidArgumentError("a and b must be among the runs that are compared.")
    a = a or next((pk for pk in runs if pk != b), runs[0])
    b = b or next((pk for pk in runs if pk != a), None)
    rows, warnings = standings([found[pk] for pk in runs])
    courses = progress_of(list(found.values()), whole=whole)
    return Comparison(
        runs=[
            Compared(**vars(row), best=courses[row.id]["best"], merged="merged" in courses[row.id])
            for row in rows
        ],
        warnings=warnings,
        pair=_pair(found[a], found[b]) if b else None,
    )


def _pair(a: Run, b: Run) -> Pair:
    ours, theirs, left, right = setups.texts_of(a), setups.texts_of(b), _winner(a), _winner(b)
    texts = []
    for title in sorted(ours | theirs):
        diff = unified_diff(ours[title], theirs[title], title) if title in ours and title in theirs else None
        texts.append(Text(title=title, a=ours.get(title), b=theirs.get(title), diff=diff))
    diff = None
    if left and right and left.files and right.files:
        before = left.files
        if len(before) == len(right.files) == 1:  # each tool has its own name for the one program
            before = dict(zip(right.files, before.values(), strict=True))
        diff = selectors.diff_of(before, right.files)
    return Pair(a=a.pk, b=b.pk, texts=texts, winner_a=left, winner_b=right, winners_diff=diff)


def _winner(run: Run) -> Winner | None:
    if run.best_number is None:
        return None
    best = run.candidates.select_related("source").get(number=run.best_number)
    metrics = Evaluation.objects.filter(candidate=best, purpose=Purpose.SEARCH).values_list(
        "metrics", flat=True
    )
    return Winner(
        number=best.number, score=best.score, files=best.source.files, metrics=metrics.first() or {}
    )
