"""Reads that pages and the API share. Each stays quick however many candidates a run has."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from django.db.models import Case, QuerySet, When

from portal.highlighting import unified_diff
from portal.prepared import prepared
from runs.analysis.course import CHART_POINTS as CHART_POINTS
from runs.analysis.course import progress as progress
from runs.models import SET_ASIDE, Candidate, Evaluation, Purpose, Run, Transcript
from runs.registries import backend_of

ORDERINGS = {
    "number": ("number",),
    "-number": ("-number",),
    "-score": ("-standing", "number"),
    "score": ("standing", "-number"),
}


def best_first(run: Run) -> list[str | Case]:
    """Of equals, the backend's pick wins, or else the earlier."""
    places = [When(number=number, then=place) for place, number in enumerate(backend_of(run).tie_order(run))]
    return ["-standing", *([Case(*places, default=len(places))] if places else []), "number"]


def leaderboard(run: Run) -> QuerySet[Candidate]:
    """Valid, unflagged candidates with distinct texts."""
    return run.candidates.filter(standing__gt=SET_ASIDE, repeat_of=None).order_by(*best_first(run))


@prepared
def _seeds(run_id: int) -> QuerySet[Candidate]:
    return Candidate.objects.filter(run=run_id, number=0, origin="seed")


def seed_of(run: Run) -> Candidate | None:
    return next(iter(_seeds(run.pk)), None)


@dataclass(frozen=True)
class Detail:
    files: dict[str, str]
    diff: str | None
    """Against the main parent. None where there is no parent, or no text."""
    transcript: Transcript | None
    evaluations: list[Evaluation]
    """Those of the original, for a repeat."""

    @property
    def repeats(self) -> list[Evaluation]:
        return [it for it in self.evaluations if it.purpose == Purpose.REPEAT]

    @property
    def objection(self) -> str:
        return objection_in(self.evaluations)


def objection_in(evaluations: Iterable[Evaluation]) -> str:
    """Why their candidate was flagged."""
    return next((it.note for it in evaluations if it.note and it.purpose != Purpose.RESCORE), "")


def diff_of(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    return "".join(unified_diff(before.get(n, ""), after.get(n, ""), n) for n in sorted({*before, *after}))


def detail(candidate: Candidate) -> Detail:
    siblings = Candidate.objects.filter(run=candidate.run_id)
    files = candidate.source.files
    parent = (
        siblings.filter(number__in=candidate.parents[:1]).select_related("source").order_by("number").first()
    )
    diff = diff_of(parent.source.files, files) if parent and files else None
    evaluated = candidate if candidate.repeat_of is None else siblings.get(number=candidate.repeat_of)
    transcript = Transcript.objects.select_related("call").filter(call=candidate.call_id).first()
    return Detail(files, diff, transcript, list(evaluated.evaluations.all()))
