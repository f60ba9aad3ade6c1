from functools import cached_property

from django.db import models
from django.utils import timezone

from fleet.plan import Plan
from portal.fields import ForeignJSONField
from portal.models import Connection, Lease, Scoped, Team
from runs.models import Run, RunState


class Grant(models.Model):
    """What a site administrator lets an evaluator reach beyond the sandbox."""

    network = models.BooleanField(default=False)
    gpu = models.BooleanField(default=False)
    read_paths = models.JSONField(default=list)

    def __str__(self) -> str:
        allowed = ["the network"] * self.network + ["the GPU"] * self.gpu + self.read_paths
        return ", ".join(allowed) or "nothing outside its folder"


class Evaluator(models.Model):
    """A folder of files that scores candidates. It never changes."""

    files = models.JSONField(help_text="A portal.blobs.Manifest.")
    entry = models.TextField(help_text="The file that defines evaluate().")
    limits = models.JSONField(default=dict, help_text="The fields of fleet.sandbox.Limits that are set.")
    contract = models.JSONField(default=dict, help_text="The fields of fleet.sandbox.Contract that are set.")
    grant = models.ForeignKey(Grant, models.PROTECT, related_name="+")
    takes_text = models.BooleanField(default=False, help_text="evaluate() is given the text, not a path.")
    is_remote = models.BooleanField(default=False, help_text="A plugin gives its jobs their outcomes.")
    worker_label = models.CharField(
        max_length=40, blank=True, help_text="Only workers that have it evaluate."
    )
    team = models.ForeignKey(
        Team, models.SET_NULL, null=True, related_name="+", help_text="Whose share of the slots it uses."
    )
    repeats = models.IntegerField(default=5, help_text="The most repeats of one winner. 0 for none.")
    holdout = models.TextField(
        blank=True, help_text="The hold-out's entry. Only its own jobs see the folder that it is in."
    )

    def __str__(self) -> str:
        return self.entry


class Search(models.Model):
    """The fleet's side of a run."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="search")
    evaluator = models.ForeignKey(Evaluator, models.PROTECT, related_name="searches")
    stored_plan = ForeignJSONField()
    seconds_run = models.FloatField(default=0, help_text="Without the time that it was paused.")

    def __str__(self) -> str:
        return f"Search of run {self.pk}"

    @cached_property
    def plan(self) -> Plan:
        return Plan.model_validate(self.stored_plan)


class Review(models.Model):
    """How a run stood when its winners were last in order. Where it stands otherwise, they are due again."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="review")
    best_number = models.IntegerField(default=-1)
    state = models.CharField(max_length=16, choices=RunState, default=RunState.QUEUED)

    def __str__(self) -> str:
        return f"Review of run {self.pk}"


class Job(models.Model):
    """One text on its way through evaluation: waiting, then held under a lease, then with an outcome.

    Whoever asked deletes it on taking the outcome, so the table stays small however long a run is.
    """

    evaluator = models.ForeignKey(Evaluator, models.CASCADE, related_name="jobs")
    search = models.ForeignKey(Search, models.CASCADE, null=True, related_name="jobs")
    filename = models.TextField()
    files = ForeignJSONField()
    seconds = models.FloatField(null=True, help_text="A time limit in place of the evaluator's own.")
    context = ForeignJSONField(default=dict, help_text="What the asker needs to remember.")
    is_twin = models.BooleanField(
        default=False, help_text="It shares the outcome of a job with the same text."
    )
    is_remote = models.BooleanField(default=False, help_text="As its evaluator is. No worker claims it.")
    is_fresh = models.BooleanField(default=False, help_text="It gets a new process, and is watched.")
    is_holdout = models.BooleanField(default=False, help_text="The evaluator's hold-out scores it.")
    lease = models.ForeignKey(Lease, models.SET_NULL, null=True, related_name="+")
    outcome = ForeignJSONField(
        null=True, help_text="A fleet.sandbox.Outcome, or {'fault': why there is none}."
    )
    due_at = models.DateTimeField(
        default=timezone.now,
        help_text="When its turn would come if its search had one slot to itself. "
        "The earliest is taken first, so a slow search's backlog holds up no other.",
    )

    class Meta:
        # For fleet.jobs.waiting. By other indexes PostgreSQL visits every job since it last vacuumed.
        indexes = [
            models.Index(
                fields=["due_at", "id"],
                condition=models.Q(lease=None, outcome__isnull=True, is_twin=False, is_remote=False),
                name="jobs_waiting",
            )
        ]

    def __str__(self) -> str:
        return f"Job {self.pk}"


class Machine(models.Model):
    """A host that evaluates, as it described itself when its worker last started."""

    host = models.CharField(max_length=255, unique=True)
    protections = models.JSONField()
    started_at = models.DateTimeField(auto_now=True)

    class Meta:
        ordering = ["-started_at"]

    def __str__(self) -> str:
        return self.host


class Hold(models.Model):
    """The most that a search's calls in flight on a connection can cost. With no lease, they were lost."""

    team = models.ForeignKey(Team, models.CASCADE, related_name="+")
    search = models.ForeignKey(Search, models.SET_NULL, null=True, related_name="+")
    connection = models.ForeignKey(Connection, models.SET_NULL, null=True, related_name="+")
    lease = models.ForeignKey(Lease, models.SET_NULL, null=True, related_name="+")
    month = models.DateField()
    calls = models.IntegerField(default=0)
    dollars = models.FloatField(default=0)
    tokens = models.BigIntegerField(default=0)
    waiting_since = models.DateTimeField(null=True, help_text="Set while it wants a place on the connection.")

    def __str__(self) -> str:
        return f"Hold {self.pk}"


class Spending(Scoped):
    """A team's model calls in one calendar month."""

    team = models.ForeignKey(Team, models.CASCADE, related_name="spending")
    month = models.DateField(help_text="Its first day.")
    calls = models.BigIntegerField(default=0)
    cost = models.FloatField(null=True, help_text="In US dollars, of the calls whose cost is known.")
    unpriced_calls = models.BigIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "month"], name="spending_month")]

    def __str__(self) -> str:
        return f"{self.team} in {self.month:%B %Y}"
