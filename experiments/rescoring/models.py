from functools import cached_property

from django.db import models
from django.db.models import Q
from django.urls import reverse

from experiments.models import Version
from portal.fields import ForeignJSONField, ForeignTextField
from portal.models import User
from runs.models import Run


class Rescoring(models.Model):
    run = models.ForeignKey(Run, models.CASCADE, related_name="rescorings")
    version = models.ForeignKey(Version, models.CASCADE, related_name="rescorings")
    is_holdout = models.BooleanField(default=False)
    is_done = models.BooleanField(default=False)
    created_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-pk"]
        indexes = [models.Index(fields=["run"], condition=Q(is_done=False), name="rescoring_to_sweep")]

    def __str__(self) -> str:
        return f"The hold-out of {self.version}" if self.is_holdout else str(self.version)

    def get_absolute_url(self) -> str:
        return reverse("run-tab", args=[self.run_id, "rescores"])

    @cached_property
    def seed(self) -> "Rescore":
        return next(row for row in self.rows.all() if row.number is None)

    @cached_property
    def results(self) -> list["Rescore"]:
        """In the run's own order, each with its new rank."""
        rows = [row for row in self.rows.all() if row.number is not None]
        for row in rows:
            # What the experiment's seed changes too is the task's own doing.
            row.tampering = sorted({*row.changes} - {*self.seed.changes}) if self.seed.is_done else []
        scores = {row: row.score for row in rows if row.score is not None and not row.tampering}
        for row, score in scores.items():
            row.new_rank = 1 + sum(other > score for other in scores.values())
        return rows


class Rescore(models.Model):
    """It holds the candidate's number and score itself, since an import may replace a run's candidates."""

    rescoring = models.ForeignKey(Rescoring, models.CASCADE, related_name="rows")
    rank = models.IntegerField(help_text="In its own run.")
    number = models.IntegerField(null=True, help_text="Null for the experiment's seed.")
    original_score = models.FloatField(null=True)
    is_done = models.BooleanField(default=False)
    score = models.FloatField(null=True, help_text="Null unless it is valid.")
    error = ForeignTextField(blank=True)
    changes = ForeignJSONField(default=list)

    new_rank: int | None = None
    tampering: list[str] = []

    class Meta:
        ordering = ["rank"]

    def __str__(self) -> str:
        return f"Re-score of rank {self.rank}"

    @property
    def difference(self) -> float | None:
        return None if self.score is None or self.original_score is None else self.score - self.original_score
