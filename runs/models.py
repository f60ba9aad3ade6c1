"""One shape for every run, whichever backend or program produced it."""

from typing import Self

from django.db import models
from django.db.models import Case, F, Q, Value, When
from django.db.models.fields.json import KT
from django.db.models.functions import Cast
from django.urls import reverse
from django.utils import timezone

from portal.fields import ForeignJSONField, ForeignTextField
from portal.models import Scoped, Team, User


class RunState(models.TextChoices):
    QUEUED = "queued"
    RUNNING = "running"
    PAUSED = "paused"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"


ACTIVE = frozenset({RunState.QUEUED, RunState.RUNNING})
ENDED = frozenset({RunState.COMPLETED, RunState.FAILED, RunState.CANCELLED})
UNSCORED = -1e308
"""The standing of a candidate that has no score."""
SET_ASIDE = -9e307
"""The standing of a flagged candidate that has one."""


class Flag(models.TextChoices):
    """Why a candidate is neither presented as the best nor built on."""

    UNREPEATED = "unrepeated", "Did not repeat"
    TAMPERED = "tampered", "Changed the evaluator"
    BANNED = "banned", "Banned"


class Annotated(models.Model):
    """What a team has to say about a run or a candidate."""

    starred = models.BooleanField(default=False)
    note = ForeignTextField(blank=True, default="")
    tag_text = ForeignTextField(blank=True, default="", help_text="Each tag has a comma on both sides.")

    class Meta:
        abstract = True

    @property
    def tags(self) -> list[str]:
        return [tag for tag in self.tag_text.split(",") if tag]


class Run(Scoped, Annotated):
    team = models.ForeignKey(Team, models.PROTECT, related_name="runs")
    name = ForeignTextField()
    backend = models.CharField(max_length=40)
    state = models.CharField(max_length=16, choices=RunState, default=RunState.QUEUED, db_index=True)
    backend_status = ForeignTextField(blank=True, help_text="The backend's own word for the state.")
    error = ForeignTextField(blank=True, help_text="Why the run failed.")
    error_type = models.CharField(max_length=20, blank=True)
    created_by = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    ended_at = models.DateTimeField(null=True)
    archived = models.BooleanField(default=False)
    deleted = models.BooleanField(default=False, help_text="Nobody sees it, and its rows are being removed.")

    # Kept on write, so that no page has to count.
    revision = models.BigIntegerField(default=0, help_text="Grows with every change.")
    planned = models.IntegerField(null=True, help_text="How many candidates there will be, seeds included.")
    candidate_count = models.IntegerField(default=0)
    valid_count = models.IntegerField(default=0)
    best_score = models.FloatField(null=True)
    best_number = models.IntegerField(null=True)
    call_count = models.IntegerField(default=0)
    prompt_tokens = models.BigIntegerField(null=True)
    completion_tokens = models.BigIntegerField(null=True)
    cost = models.FloatField(null=True, help_text="In US dollars, of the calls whose cost is known.")
    unpriced_calls = models.IntegerField(default=0, help_text="How many calls have no known cost.")
    steered = models.IntegerField(default=0, help_text="How often its course was changed after its launch.")
    flagged_count = models.IntegerField(default=0)
    summarised = models.IntegerField(default=0, help_text="How many candidates its latest Summary covers.")
    rewrites = models.BigIntegerField(default=0, help_text="Grows when what was recorded is changed.")
    # Where the current stretch of work began, so that pauses do not distort the time left.
    paced_at = models.DateTimeField(null=True)
    paced_from = models.IntegerField(default=0)
    # See runs.finding.index.
    indexed_count = models.IntegerField(default=0, help_text="How many candidates are on shelves.")

    class Meta:
        ordering = ["-pk"]
        constraints = [models.CheckConstraint(condition=Q(state__in=RunState.values), name="run_state_known")]
        indexes = [models.Index(fields=["id"], condition=Q(deleted=True), name="runs_to_purge")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("run", args=[self.pk])

    @classmethod
    def visible_to(cls, user: User) -> models.QuerySet[Self]:
        return super().visible_to(user).filter(deleted=False)

    @property
    def seconds_left(self) -> float | None:
        done = self.candidate_count - self.paced_from
        if self.state != RunState.RUNNING or not (self.planned and self.paced_at and done > 0):
            return None
        return (
            (timezone.now() - self.paced_at).total_seconds()
            / done
            * max(0, self.planned - self.candidate_count)
        )


class ModelCall(models.Model):
    run = models.ForeignKey(Run, models.CASCADE, related_name="calls")
    key = ForeignTextField(null=True, help_text="What the files of an imported run call it.")
    model = ForeignTextField()
    prompt_tokens = models.BigIntegerField(null=True)
    completion_tokens = models.BigIntegerField(null=True)
    cost = models.FloatField(null=True, help_text="In US dollars. Null where it is not known.")
    seconds = models.FloatField(null=True)
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "key"], name="call_key")]
        indexes = [models.Index(fields=["run", "created_at"], name="calls_over_time")]

    def __str__(self) -> str:
        return f"Call {self.pk} to {self.model}"


class Transcript(models.Model):
    call = models.OneToOneField(ModelCall, models.CASCADE, primary_key=True, related_name="transcript")
    system = ForeignTextField(blank=True)
    prompt = ForeignTextField(blank=True)
    reply = ForeignTextField(blank=True)

    def __str__(self) -> str:
        return f"Transcript of call {self.pk}"


class Candidate(models.Model):
    """The short facts that lists and charts scan. Its texts are in Source and Evaluation."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="candidates", db_index=False)
    number = models.IntegerField(help_text="Its place in the run, from 0.")
    key = ForeignTextField(null=True, help_text="What the files of an imported run call it.")
    score = models.FloatField(null=True, help_text="Null unless the candidate is valid.")
    error = ForeignTextField(blank=True, help_text="Why it is not valid, in short.")
    origin = ForeignTextField(help_text='"seed", or what proposed it.')
    edit = ForeignTextField(
        blank=True,
        default="",
        db_default="",
        help_text="How it was made: diff, rewrite, crossover or repair.",
    )
    flag = models.CharField(max_length=16, blank=True, choices=Flag, default="", db_default="")
    parents = models.JSONField(
        default=list, help_text="Numbers of the candidates it came from, main one first."
    )
    island = models.IntegerField(null=True)
    generation = models.IntegerField(null=True)
    digest = models.CharField(max_length=32, blank=True)
    repeat_of = models.IntegerField(null=True, help_text="The earlier candidate with the same text.")
    is_record = models.BooleanField(default=False, help_text="Whether it beat all before it.")
    memo = models.JSONField(null=True, help_text="The little that its backend needs to rebuild the search.")
    call = models.ForeignKey(ModelCall, models.RESTRICT, null=True, related_name="candidates")
    created_at = models.DateTimeField(default=timezone.now)
    # SQLite and PostgreSQL sort nulls at opposite ends, and SQLite cannot index NULLS LAST.
    standing = models.GeneratedField(
        expression=Case(
            When(score=None, then=Value(UNSCORED)), When(flag="", then=F("score")), default=Value(SET_ASIDE)
        ),
        output_field=models.FloatField(),
        db_persist=True,
    )
    parent = models.GeneratedField(
        expression=Cast(KT("parents__0"), models.IntegerField()),
        output_field=models.IntegerField(null=True),
        db_persist=True,
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["run", "number"], name="candidate_number"),
            models.UniqueConstraint(fields=["run", "key"], name="candidate_key"),
        ]
        indexes = [
            models.Index(fields=["run", "-standing", "number"], name="candidate_leaderboard"),
            models.Index(fields=["run", "digest"], name="candidate_same_text"),
            models.Index(fields=["run", "number", "standing"], name="candidate_scores_in_order"),
            models.Index(fields=["run", "number"], condition=Q(flag__gt=""), name="candidate_flagged"),
            models.Index(fields=["run", "parent", "-standing", "number"], name="candidate_children"),
            models.Index(
                fields=["run", "number"], condition=Q(is_record=True), name="candidate_best_over_time"
            ),
        ]

    def __str__(self) -> str:
        return f"Candidate {self.number}"

    def get_absolute_url(self) -> str:
        return reverse("candidate", args=[self.run_id, self.number])

    @property
    def valid(self) -> bool:
        return self.score is not None


class Annotation(Annotated):
    candidate = models.OneToOneField(Candidate, models.CASCADE, primary_key=True, related_name="annotation")
    run = models.ForeignKey(Run, models.CASCADE, related_name="annotations")

    def __str__(self) -> str:
        return f"Annotation of candidate {self.pk}"


class Shelf(models.Model):
    """Some of the words of a block of candidates, and which of them has each. See runs.finding.index."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="shelves", db_index=False)
    label = models.CharField(max_length=20)
    first = models.IntegerField(help_text="The number of the block's first candidate.")
    entries = models.TextField()

    class Meta:
        indexes = [models.Index(fields=["run", "label", "first"], name="shelves_of_a_word")]

    def __str__(self) -> str:
        return f"Shelf {self.label} from candidate {self.first}"


class Source(models.Model):
    candidate = models.OneToOneField(Candidate, models.CASCADE, primary_key=True, related_name="source")
    files = ForeignJSONField(help_text="File names and their text.")

    def __str__(self) -> str:
        return f"Source of candidate {self.pk}"


class Purpose(models.TextChoices):
    SEARCH = "search"
    REPEAT = "repeat"
    HOLDOUT = "hold-out"
    RESCORE = "re-score"


class Evaluation(models.Model):
    candidate = models.ForeignKey(Candidate, models.CASCADE, related_name="evaluations")
    purpose = models.CharField(max_length=40, default="search")
    score = models.FloatField(null=True, help_text="As the evaluator gave it, valid or not.")
    valid = models.BooleanField()
    error = ForeignTextField(blank=True)
    feedback = ForeignTextField(blank=True)
    metrics = ForeignJSONField(default=dict)
    output = ForeignTextField(blank=True)
    seconds = models.FloatField(null=True)
    changes = ForeignJSONField(
        null=True, help_text="What it changed in the evaluator's modules and files. Null if not watched."
    )
    note = ForeignTextField(null=True, help_text="What Skerry adds, such as why it flagged the candidate.")

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return f"Evaluation {self.pk}"


class Summary(models.Model):
    """What a run's first candidates add up to, so that no page reads them all. It can be made again."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="summaries", db_index=False)
    part = ForeignTextField(help_text="A name from runs.analysis.")
    upto = models.IntegerField(help_text="It covers candidates with a lower number.")
    until = models.DateTimeField(help_text="It covers calls up to this time.")
    content = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "part", "upto"], name="summary_part")]
        indexes = [models.Index(fields=["run", "upto", "until"], name="summaries_outdated")]

    def __str__(self) -> str:
        return f"Summary {self.part} of run {self.run_id}"


class Level(models.TextChoices):
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


class Event(models.Model):
    run = models.ForeignKey(Run, models.CASCADE, related_name="events")
    at = models.DateTimeField(default=timezone.now)
    level = models.CharField(max_length=10, choices=Level, default=Level.INFO)
    message = ForeignTextField()

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return self.message


class Artifact(models.Model):
    """A file that belongs to a run, such as a report. Its content is in portal.blobs."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="artifacts")
    name = ForeignTextField()
    digest = models.CharField(max_length=64)
    size = models.BigIntegerField()

    class Meta:
        ordering = ["name"]
        constraints = [models.UniqueConstraint(fields=["run", "name"], name="artifact_name")]

    def __str__(self) -> str:
        return self.name
