"""Reads that pages and the API share. Each stays quick however many candidates a run has."""

from dataclasses import dataclass
from typing import TypedDict

from django.db.models import Case, QuerySet, When

from portal.highlighting import unified_diff
from runs.models import SET_ASIDE, Candidate, Evaluation, Run, Transcript
from runs.registries import backend_of

ORDERINGS = {
    "number": ("number",),
    "-number": ("-number",),
    "-score": ("-standing", "number"),
    "score": ("standing", "-number"),
}
CHART_POINTS = 400


def best_first(run: Run) -> list[str | Case]:
    """Of equals, the backend's pick wins, or else the earlier."""
    places = [When(number=number, then=place) for place, number in enumerate(backend_of(run).tie_order(run))]
    return ["-standing", *([Case(*places, default=len(places))] if places else []), "number"]


def leaderboard(run: Run) -> QuerySet[Candidate]:
    """Valid, unflagged candidates with distinct texts."""
    return run.candidates.filter(standing__gt=SET_ASIDE, repeat_of=None).order_by(*best_first(run))


class Point(TypedDict):
    number: int
    seconds: float
    score: float | None


class Progress(TypedDict):
    best: list[Point]
    sample: list[Point]


def progress(run: Run) -> Progress:
    """The best score so far, from the first valid candidate to the latest one, over an even sample of all."""

    def points(rows: QuerySet[Candidate]) -> list[Point]:
        return [
            {"number": number, "seconds": round((at - run.created_at).total_seconds(), 3), "score": score}
            for number, at, score in rows.order_by("number").values_list("number", "created_at", "score")
        ]

    # A stride that is a power of two keeps most points in place as the run grows.
    stride = 1 << (run.candidate_count // CHART_POINTS).bit_length()
    sample = points(
        run.candidates.filter(number__in=[*range(0, run.candidate_count, stride), run.candidate_count - 1])
    )
    best = points(run.candidates.filter(is_record=True, number__lt=run.candidate_count))
    if best and sample[-1]["number"] > best[-1]["number"]:
        best.append({**sample[-1], "score": best[-1]["score"]})
    return {"best": best, "sample": [point for point in sample if point["score"] is not None]}


@dataclass(frozen=True)
class Detail:
    files: dict[str, str]
    diff: str | None
    """Against the main parent. None where there is no parent, or no text."""
    transcript: Transcript | None
    evaluations: list[Evaluation]
    """Those of the original, for a repeat."""


def detail(candidate: Candidate) -> Detail:
    siblings = Candidate.objects.filter(run=candidate.run_id)
    files = candidate.source.files
    parent = siblings.filter(number__in=candidate.parents[:1]).select_related("source").first()
    diff = None
    if parent and files:
        before = parent.source.files
        diff = "".join(unified_diff(before.get(n, ""), files.get(n, ""), n) for n in sorted(before | files))
    evaluated = candidate if candidate.repeat_of is None else siblings.get(number=candidate.repeat_of)
    transcript = Transcript.objects.select_related("call").filter(call=candidate.call_id).first()
    return Detail(files, diff, transcript, list(evaluated.evaluations.all()))
