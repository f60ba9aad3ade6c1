from django.db import models
from django.db.models import Q
from django.utils import timezone

from portal.fields import ForeignTextField
from portal.models import Scoped, Team
from runs.models import Run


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
        indexes = [models.Index(fields=["-id"], condition=Q(is_open=True), name="alert_needs_attention")]

    def __str__(self) -> str:
        return f"{self.get_kind_display()}: {self.subject}"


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
    is_over = models.BooleanField(default=False, db_index=True, help_text="Whether its end has been told.")
    ended_at = models.DateTimeField(null=True, help_text="The end that was told.")
    progress = ForeignTextField(blank=True, help_text="Changes whenever the run gets on.")
    progressed_at = models.DateTimeField(null=True, help_text="Null unless it is known to have been at work.")
    longest_silence = models.FloatField(default=0, help_text="In seconds, between two signs of progress.")
    is_stalled = models.BooleanField(default=False)
    best_score = models.FloatField(null=True, help_text="The score that a new best has to beat.")
    best_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"Watch of run {self.pk}"
