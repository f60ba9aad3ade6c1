from django.db import models
from django.urls import reverse

from experiments.models import Experiment
from portal.fields import ForeignTextField
from portal.models import Scoped
from runs.models import Run


class Group(Scoped):
    """Runs of one experiment that differ only in their model and their random seed."""

    team_field = "experiment__team"

    experiment = models.ForeignKey(Experiment, models.CASCADE, related_name="groups")
    name = ForeignTextField()
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("group", args=[self.pk])


class Member(models.Model):
    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="+")
    group = models.ForeignKey(Group, models.CASCADE, related_name="members")
    model = ForeignTextField()
    seed = models.IntegerField()

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"{self.model}, seed {self.seed}"
