"""Running totals over a run's candidates. A worker saves them, and a reader adds the few that came since."""

from typing import ClassVar, Self

from django.db.models import OuterRef, QuerySet, Subquery
from pydantic import BaseModel, Field

from runs.models import Candidate, Run

MOST_TO_ADD = 3000
"""How many candidates a request reads. Where a worker is further behind, a view says what it covers."""


class Part(BaseModel):
    """One kind of total. Its result must not depend on how the candidates are split between calls."""

    name: ClassVar[str]
    """A release that changes a part deletes all summaries in a migration, and sets `Run.summarised` to 0."""
    upto: int = 0

    def take(self, run: Run, rows: QuerySet[Candidate], upto: int) -> None:
        """Add these candidates, numbered from `self.upto` to just below `upto`."""
        raise NotImplementedError

    def extend(self, run: Run, upto: int) -> None:
        self.take(run, run.candidates.filter(number__gte=self.upto, number__lt=upto).order_by("number"), upto)
        self.upto = upto

    @classmethod
    def saved(cls, run: Run) -> Self:
        rows = run.summaries.filter(part=cls.name, upto__lte=run.candidate_count).order_by("-upto")
        content = rows.values_list("content", flat=True).first()
        return cls.model_validate_json(bytes(content)) if content else cls()

    @classmethod
    def current(cls, run: Run) -> Self:
        part = cls.saved(run)
        part.extend(run, min(run.candidate_count, part.upto + MOST_TO_ADD))
        return part


class View(BaseModel):
    covered: int = Field(description="How many candidates this is of: all, unless a worker is catching up.")


def parent_score() -> Subquery:
    """To annotate candidates with. A parent comes first, so that a later change cannot outdate a summary."""
    parents = Candidate.objects.filter(run=OuterRef("run"), number=OuterRef("parent"))
    return Subquery(parents.filter(number__lt=OuterRef("number")).values("score"))


def stride_for(count: int, most: int) -> int:
    """A power of two, which keeps most of a sample in place as the run grows."""
    return 1 << (count // most).bit_length()
