from typing import Self

from django.db import models
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from portal.fields import ForeignTextField
from portal.models import Connection, Scoped, Team, User
from runs.models import ACTIVE, Run

LOW_SHARE = 0.1


class Kind(models.TextChoices):
    FINISHED = "finished", "Finished"
    FAILED = "failed", "Failed"
    STALLED = "stalled", "Stalled"
    NEW_BEST = "new_best", "New best"
    DEAD_EVALUATOR = "dead_evaluator", "Dead evaluator"
    LOW_CREDITS = "low_credits", "Low credits"
    BUDGET = "budget", "Budget reached"
    EXPIRING = "expiring", "About to expire"
    WARNING = "warning", "Warning"


NEWS = frozenset({Kind.FINISHED, Kind.NEW_BEST})
"""The kinds that ask nothing of anyone."""
STOPPAGES = frozenset({Kind.FAILED, Kind.BUDGET})
"""The kinds that are over once their run goes on."""


class Alert(Scoped):
    team = models.ForeignKey(Team, models.CASCADE, related_name="alerts")
    run = models.ForeignKey(Run, models.CASCADE, null=True, related_name="alerts")
    kind = models.CharField(max_length=20, choices=Kind)
    fingerprint = models.CharField(max_length=64, unique=True, help_text="Of the occasion, told only once.")
    subject = ForeignTextField(help_text="The name of the run, or of whatever else it is about.")
    message = ForeignTextField()
    path = models.CharField(max_length=500, help_text="The page on which to act.")
    check_name = models.CharField(max_length=80, blank=True, help_text="The check that keeps it open.")
    is_open = models.BooleanField(help_text="Whether it still needs attention.")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        ordering = ["-pk"]
        indexes = [
            models.Index(fields=["-id"], condition=Q(is_open=True), name="alert_needs_attention"),
            models.Index(fields=["id"], condition=Q(check_name__gt=""), name="alert_held_by_check"),
        ]

    def __str__(self) -> str:
        return f"{self.get_kind_display()}: {self.subject}"

    @property
    def tone(self) -> str:
        return "good" if self.kind in NEWS else "error" if self.kind == Kind.FAILED else "warning"

    @classmethod
    def visible_to(cls, user: User) -> models.QuerySet[Self]:
        return super().visible_to(user).exclude(run__in=Run.objects.filter(deleted=True))

    @classmethod
    def needing_attention(cls, user: User) -> models.QuerySet[Self]:
        """Does not wait for the watcher to see that a run was resumed."""
        settled = Q(kind__in=STOPPAGES, run__state__in=ACTIVE) | Q(run__archived=True)
        return cls.visible_to(user).filter(is_open=True).exclude(settled)


class Destination(models.Model):
    """Where alerts are sent. Only site administrators see it, and nobody sees its address again."""

    name = models.CharField(max_length=80, unique=True)
    team = models.ForeignKey(Team, models.CASCADE, null=True, related_name="+", help_text="Null for all.")
    notifier = models.CharField(max_length=40)
    service = models.CharField(max_length=80, help_text="What the address leads to, such as Slack.")
    encrypted_address = models.TextField()
    kinds = models.JSONField(default=list, help_text="Empty for all.")
    quiet_until = models.DateTimeField(default=timezone.now, help_text="Alerts gather until then.")
    sent_at = models.DateTimeField(null=True)
    failures = models.IntegerField(default=0, help_text="Since the last success.")
    error = ForeignTextField(blank=True)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("destinations")

    @classmethod
    def failing_for(cls, user: User) -> models.QuerySet[Self]:
        return cls.objects.filter(Q(team=None) | Q(team__in=Team.visible_to(user)), failures__gt=0)

    @property
    def kind_labels(self) -> list[str]:
        return [Kind(kind).label for kind in self.kinds]


class Delivery(models.Model):
    """An alert that a destination has yet to get. It is deleted once sent."""

    alert = models.ForeignKey(Alert, models.CASCADE, related_name="deliveries")
    destination = models.ForeignKey(Destination, models.CASCADE, related_name="deliveries")

    def __str__(self) -> str:
        return f"Alert {self.alert_id} for destination {self.destination_id}"


class Watch(models.Model):
    """What the watcher last saw of a run that it has seen at work."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="watch")
    revision = models.BigIntegerField(default=-1)
    is_over = models.BooleanField(default=False)
    ended_at = models.DateTimeField(null=True, help_text="The end that was told.")

    progress = ForeignTextField(blank=True, help_text="Changes whenever the run gets on.")
    silence = models.IntegerField(null=True, help_text="Seconds with no progress. Null unless it is at work.")
    longest_silence = models.IntegerField(default=0, help_text="That ended in progress.")
    ticked_at = models.DateTimeField(default=timezone.now, help_text="When the silence was last counted.")

    best_score = models.FloatField(null=True, help_text="The score that a new best has to beat.")
    best_at = models.DateTimeField(null=True, db_index=True, help_text="When a new best was last told.")

    # What its backend said, kept so that a list of runs need not ask each.
    headline = ForeignTextField(blank=True, default="")
    spent = ForeignTextField(blank=True, default="")
    done = models.FloatField(null=True, help_text="From 0 to 1.")
    paced_at = models.DateTimeField(null=True, help_text="When it was first seen in this stretch of work.")
    paced_from = models.FloatField(null=True, help_text="How much was done then.")

    class Meta:
        indexes = [models.Index(fields=["run"], condition=Q(is_over=False), name="watch_goes_on")]

    def __str__(self) -> str:
        return f"Watch of run {self.pk}"

    @property
    def seconds_left(self) -> float | None:
        if self.done is None or self.paced_from is None or not self.paced_at or self.done <= self.paced_from:
            return None
        return (
            (timezone.now() - self.paced_at).total_seconds() / (self.done - self.paced_from) * (1 - self.done)
        )


class Balance(Scoped):
    """A cloud account's credits as a worker last read them, so that no page has to ask."""

    team_field = "connection__team"

    connection = models.OneToOneField(Connection, models.CASCADE, primary_key=True, related_name="balance")
    left = models.FloatField(null=True)
    granted = models.FloatField(null=True)
    read_at = models.DateTimeField(null=True)
    error = ForeignTextField(blank=True, help_text="Why the last try failed.")
    due_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"Balance of connection {self.pk}"

    @property
    def is_low(self) -> bool:
        return self.left is not None and self.left <= (self.granted or 0) * LOW_SHARE
