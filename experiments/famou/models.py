from functools import cached_property
from typing import Any

from django.db import models
from django.db.models import Q
from django.utils import timezone

from experiments.famou import configs
from fleet.models import Evaluator
from portal.fields import ForeignJSONField, ForeignTextField
from portal.models import Connection
from runs.models import Run

BACKEND = "famou"
DELETED = "DELETED"
EVALUATOR_LEASES = "famou-evaluator:"


class Place(models.TextChoices):
    PORTAL = "portal", "On the portal's workers"
    HERE = "here", "On my own machine"


class Allowance(models.Model):
    """What a connection's account may ask for beyond the published limits."""

    connection = models.OneToOneField(Connection, models.CASCADE, primary_key=True, related_name="+")
    evaluation_wait_hours = models.IntegerField()

    def __str__(self) -> str:
        return f"Allowance of connection {self.pk}"


class CloudExperiment(models.Model):
    """Famou's side of a run."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="famou")
    connection = models.ForeignKey(Connection, models.SET_NULL, null=True, related_name="+")
    address = models.CharField(max_length=500)
    name = ForeignTextField()
    exp_id = models.CharField(max_length=200, blank=True, help_text="Empty until the cloud has created it.")
    file_id = ForeignTextField(blank=True)
    config = ForeignTextField(blank=True, help_text="As uploaded. Famou gives no files back.")
    prompt = ForeignTextField(blank=True)
    manifest = ForeignJSONField(default=list)

    # What the cloud last said.
    iteration = models.BigIntegerField(null=True)
    max_iterations = models.BigIntegerField(null=True)
    progress = models.FloatField(null=True, help_text="Of the stage, from 0 to 1.")
    stage = ForeignTextField(blank=True)
    stage_status = ForeignTextField(blank=True)
    message = ForeignTextField(blank=True)
    used_credits = models.FloatField(null=True)
    refunded_credits = models.FloatField(null=True)
    cancelled_at = models.DateTimeField(null=True, help_text="When the cloud cancels it if it stays paused.")

    # Polling.
    due_at = models.DateTimeField(null=True, db_index=True, help_text="The next poll. Null once all is in.")
    epoch = models.BigIntegerField(default=0, help_text="Grows with each write, so a late reply is dropped.")
    failures = models.IntegerField(default=0)
    out_of_touch_since = models.DateTimeField(null=True)
    trouble = ForeignTextField(blank=True)
    trouble_type = models.CharField(max_length=20, blank=True)
    board_read_at = ForeignTextField(blank=True, help_text="The status and iteration of the last full read.")
    rows = ForeignJSONField(default=dict, help_text="Leaderboard rows seen, to their candidate's number.")
    codeless = ForeignJSONField(default=list, help_text="Those of them whose code is still missing.")
    ranking = ForeignJSONField(default=list, help_text="Candidates' numbers, in the leaderboard's order.")
    log_line = models.BigIntegerField(default=-1, help_text="The last line of the cloud's log that is kept.")
    log_due_at = models.DateTimeField(
        null=True, db_index=True, help_text="The next copy. Null once all is in."
    )
    log_wanted_until = models.DateTimeField(null=True, db_index=True, help_text="Until then it is streamed.")

    class Meta:
        indexes = [models.Index(fields=["exp_id"], name="famou_already_adopted")]

    def __str__(self) -> str:
        return self.name

    @cached_property
    def document(self) -> dict[str, Any]:
        return configs.parse(self.config) if self.config else {}

    @property
    def filename(self) -> str:
        return str(self.document.get("initial_program", "program.py"))


class Order(models.Model):
    """A request to the cloud, recorded before it is sent. They are carried out one at a time."""

    experiment = models.ForeignKey(CloudExperiment, models.CASCADE, related_name="orders")
    kind = models.CharField(max_length=10)
    details = ForeignJSONField(default=dict, help_text="What is wanted, and what the steps so far found.")
    sent_at = models.DateTimeField(null=True, help_text="Set while the cloud may have acted on it.")
    accepted = models.BooleanField(default=False, help_text="The cloud said yes, so it is never sent again.")
    due_at = models.DateTimeField(null=True, default=timezone.now, db_index=True, help_text="Null once over.")
    failures = models.IntegerField(default=0)
    error = ForeignTextField(blank=True)
    error_type = models.CharField(max_length=20, blank=True)

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(
                fields=["experiment", "kind"], condition=Q(due_at__isnull=False), name="famou_one_open_order"
            )
        ]

    def __str__(self) -> str:
        return f"{self.kind} of run {self.experiment_id}"


class Hybrid(models.Model):
    """The evaluator of a hybrid experiment."""

    experiment = models.OneToOneField(
        CloudExperiment, models.CASCADE, primary_key=True, related_name="hybrid"
    )
    place = models.CharField(max_length=10, choices=Place)
    evaluator = models.ForeignKey(Evaluator, models.PROTECT, null=True, related_name="+")
    max_concurrent = models.IntegerField(default=1)
    test_seconds = models.FloatField(default=configs.TEST_SECONDS)
    tested = models.BooleanField(default=False)
    alive = models.BooleanField(default=False, help_text="As the trace has it. The lease is the truth.")
    starts = models.IntegerField(default=0, help_text="Since it last ran for a good while.")
    started_at = models.DateTimeField(null=True)
    heard_at = models.DateTimeField(null=True, help_text="When the cloud last answered it.")
    trouble = ForeignTextField(blank=True)
    trouble_type = models.CharField(max_length=20, blank=True)

    def __str__(self) -> str:
        return f"Evaluator of run {self.pk}"

    @property
    def lease_name(self) -> str:
        return f"{EVALUATOR_LEASES}{self.pk}"


class Task(models.Model):
    """A candidate that the cloud wants scored: assigned, then with a result, then delivered."""

    hybrid = models.ForeignKey(Hybrid, models.CASCADE, related_name="tasks", db_index=False)
    evaluation_id = models.CharField(max_length=200)
    url = ForeignTextField(blank=True)
    code = ForeignJSONField(null=True, help_text="The text. Null until fetched, and once it is a candidate.")
    seconds = models.FloatField()
    assigned_at = models.DateTimeField(default=timezone.now)
    status = models.CharField(
        max_length=10, blank=True, help_text="Famou's word for the result, once scored."
    )
    result = models.TextField(blank=True)
    failures = models.IntegerField(default=0)
    due_at = models.DateTimeField(null=True, default=timezone.now, help_text="Null once delivered.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["hybrid", "evaluation_id"], name="famou_task_once")]
        indexes = [
            models.Index(fields=["hybrid"], condition=Q(due_at__isnull=False), name="famou_open_tasks")
        ]

    def __str__(self) -> str:
        return self.evaluation_id


class TraceLine(models.Model):
    hybrid = models.ForeignKey(Hybrid, models.CASCADE, related_name="trace")
    at = models.DateTimeField(default=timezone.now)
    text = ForeignTextField()

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.text
