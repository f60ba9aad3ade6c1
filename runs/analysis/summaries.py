"""Running totals over a run's candidates. A worker saves them, and a reader adds the few that came since."""

from collections.abc import Sequence
from typing import ClassVar, Self

from django.db.models import OuterRef, QuerySet, Subquery
from pydantic import BaseModel, Field

from runs.models import Candidate, Run, Summary

MOST_TO_ADD = 3000
"""How many candidates a request reads. Where a worker is further behind, a view says what it covers."""


class Part(BaseModel):
    """One kind of total. Its result must not depend on how the candidates are split between calls."""

    name: ClassVar[str]
    """A release that changes a part deletes all summaries in a migration, and sets `Run.summarised` to 0."""
    upto: int = 0

    def extend(self, run: Run, upto: int) -> None:
        """Add the candidates from `self.upto` to just below `upto`, and move `self.upto` there."""
        raise NotImplementedError

    def fresh_contents(self) -> dict[str, bytes]:
        """What the last `extend` took that is too long to carry along, by the name to save it under."""
        return {}

    def next_rows(self, run: Run, upto: int) -> QuerySet[Candidate]:
        return run.candidates.filter(number__gte=self.upto, number__lt=upto).order_by("number")

    def within_reach(self, run: Run) -> int:
        return max(self.upto, min(run.candidate_count, self.upto + MOST_TO_ADD))

    @classmethod
    def saved_for(cls, runs: Sequence[Run]) -> dict[int, Self]:
        latest = Summary.objects.filter(run=OuterRef("pk"), part=cls.name).order_by("-upto").values("content")
        found = Run.objects.filter(pk__in=[run.pk for run in runs]).values_list("pk", Subquery(latest[:1]))
        saved = {pk: cls.model_validate_json(bytes(content)) for pk, content in found if content}
        return {run.pk: saved.get(run.pk) or cls() for run in runs}

    @classmethod
    def saved(cls, run: Run) -> Self:
        return cls.saved_for([run])[run.pk]

    @classmethod
    def current(cls, run: Run) -> Self:
        part = cls.saved(run)
        part.extend(run, part.within_reach(run))
        return part


class View(BaseModel):
    covered: int = Field(description="How many candidates this is of: all, unless a worker is catching up.")
    merged: bool = Field(default=False, exclude=True, description="Whether some records are left out.")


def parent_score() -> Subquery:
    """To annotate candidates with. A parent comes first, so that a later change cannot outdate a summary."""
    parents = Candidate.objects.filter(run=OuterRef("run"), number=OuterRef("parent"))
    return Subquery(parents.filter(number__lt=OuterRef("number")).values("score"))


def stride_for(count: int, most: int) -> int:
    """A power of two, which keeps most of a sample in place as the run grows."""
    return 1 << (count // most).bit_length()
