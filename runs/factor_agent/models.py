"""What a factor-agent run has beyond its candidates and model calls."""

from functools import cached_property
from typing import Self

from django.db import models
from django.db.models import Q

from portal.fields import ForeignJSONField, ForeignTextField
from portal.models import Scoped, User
from runs.factor_agent import formats, reasons
from runs.factor_agent.pulse import Pulse
from runs.ingest.liveness import Liveness
from runs.models import ModelCall, Run


class Campaign(Scoped):
    team_field = "run__team"

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="campaign")
    process = models.CharField(max_length=10, default=Liveness.UNKNOWN.value)
    unreadable = ForeignTextField(blank=True)
    updated = models.DateTimeField(null=True, help_text="When the campaign last wrote a file.")
    newest_call_file = models.DateTimeField(null=True)
    snapshot_text = ForeignTextField(default="{}", help_text="Text, as PostgreSQL reorders the keys of JSON.")
    pulse_data = ForeignJSONField(default=dict)

    rounds = models.IntegerField(default=0, help_text="How many the state file counts as written.")
    settled_calls = models.IntegerField(default=0, help_text="Later call files are of an unfinished round.")
    claimed_stop = ForeignJSONField(null=True, help_text="A resume does not clear it, so it can be stale.")
    state_written = models.DateTimeField(null=True)

    evaluated = models.IntegerField(default=0)
    accepted = models.IntegerField(default=0)
    failed = models.IntegerField(default=0)
    quoted_correlation_limit = models.FloatField(null=True)

    def __str__(self) -> str:
        return f"Campaign of run {self.pk}"

    @classmethod
    def visible_to(cls, user: User) -> models.QuerySet[Self]:
        return super().visible_to(user).filter(run__deleted=False)

    @cached_property
    def pulse(self) -> Pulse:
        return Pulse.model_validate(self.pulse_data)

    @cached_property
    def snapshot(self) -> formats.Snapshot:
        return formats.Snapshot.model_validate_json(self.snapshot_text)

    @cached_property
    def round_logs(self) -> dict[int, formats.RoundLog]:
        state = self.documents.filter(kind=DocumentKind.STATE).first()
        log = formats.State.model_validate_json(state.text).log if state else []
        return {entry.round: entry for entry in log}

    @property
    def stop(self) -> formats.Stop | None:
        """The state file's stop, unless it is left over from before a resume."""
        if not (self.claimed_stop and self.state_written):
            return None
        if self.pulse.opening:
            stands = self.pulse.stopped_at is not None
        else:
            later = [self.newest_call_file, *(version.opened_at for version in self.snapshot.versions[-1:])]
            stands = not any(time and time > self.state_written for time in later)
        return formats.Stop.model_validate(self.claimed_stop) if stands else None


# Below, each table's unique constraint starts with the campaign and serves as that column's index.


class Trial(models.Model):
    """The short facts of a written ledger line, which the table and the charts scan."""

    campaign = models.ForeignKey(Campaign, models.CASCADE, related_name="trials", db_index=False)
    number = models.IntegerField(help_text="That of its candidate.")
    round = models.IntegerField()
    slot = models.IntegerField()
    status = ForeignTextField()
    kind = models.CharField(max_length=20, help_text="How it ended: a key of reasons.KIND_TITLES.")
    symptoms = models.IntegerField(help_text="diagnosis.Symptom flags.")
    evaluated = models.BooleanField()
    score = models.FloatField(null=True)
    correlation = models.FloatField(null=True)
    coverage = models.FloatField(null=True)
    parent = models.IntegerField(null=True, help_text="The number of the trial it came from.")
    action = ForeignTextField()
    mechanism = ForeignTextField()
    refusal = models.CharField(max_length=16, help_text="Its group's key, if it was never evaluated.")
    fingerprint = ForeignTextField()
    description = ForeignTextField()
    words = ForeignTextField(help_text="What a search looks in, in lower case.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["campaign", "number"], name="factor_trial_number")]
        indexes = [
            models.Index(fields=["campaign", "round", "slot"], name="factor_trial_by_id"),
            # The figures are there so that one kind is sorted without reading its rows.
            models.Index(
                fields=["campaign", "kind", "number", "round", "score", "correlation", "coverage"],
                name="factor_trial_funnel",
            ),
            models.Index(
                fields=["campaign", "-score", "number"],
                condition=Q(score__isnull=False),
                name="factor_trial_best",
            ),
            models.Index(
                fields=["campaign", "parent"], condition=Q(parent__isnull=False), name="factor_trial_children"
            ),
            models.Index(fields=["fingerprint", "campaign", "number"], name="factor_trial_same_graph"),
        ]

    def __str__(self) -> str:
        return reasons.trial_id(self.round, self.slot)


class Line(models.Model):
    """A trial's ledger line, whole."""

    campaign = models.ForeignKey(Campaign, models.CASCADE, related_name="lines", db_index=False)
    number = models.IntegerField()
    text = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["campaign", "number"], name="factor_line_number")]

    def __str__(self) -> str:
        return f"Ledger line of trial {self.number}"


class Round(models.Model):
    """The totals of a written round."""

    campaign = models.ForeignKey(Campaign, models.CASCADE, related_name="rounds_written", db_index=False)
    number = models.IntegerField()
    trials = models.IntegerField(default=0)
    evaluated = models.IntegerField(default=0)
    accepted = models.IntegerField(default=0)
    best_score = models.FloatField(null=True)
    quoted_threshold = models.FloatField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["campaign", "number"], name="factor_round_number")]

    def __str__(self) -> str:
        return f"Round {self.number}"


class Topic(models.TextChoices):
    KIND = "kind"
    MECHANISM = "mechanism"
    SYMPTOM = "symptom"
    REFUSAL = "refusal"
    KNOWN_FACTOR = "known"
    ACCEPTED_FACTOR = "accepted"


class Tally(models.Model):
    """How many trials have something in common, kept on write so that no page counts."""

    campaign = models.ForeignKey(Campaign, models.CASCADE, related_name="tallies", db_index=False)
    topic = models.CharField(max_length=10, choices=Topic)
    key = models.CharField(max_length=16)
    trials = models.IntegerField(default=0)
    evaluated = models.IntegerField(default=0)
    accepted = models.IntegerField(default=0)
    first = models.IntegerField(help_text="The number of the first such trial.")
    stage = ForeignTextField(help_text="Where that trial ended.")
    text = ForeignTextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["campaign", "topic", "key"], name="factor_tally_key")]

    def __str__(self) -> str:
        return self.text


class Opening(models.Model):
    """The start or a resume, with the limits that then held."""

    campaign = models.ForeignKey(Campaign, models.CASCADE, related_name="openings", db_index=False)
    number = models.IntegerField()
    event = ForeignJSONField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["campaign", "number"], name="factor_opening_number")]

    def __str__(self) -> str:
        return f"Opening {self.number}"


class Attempt(models.Model):
    """One go at a round. A resume drops an unfinished one and makes another."""

    campaign = models.ForeignKey(Campaign, models.CASCADE, related_name="attempts", db_index=False)
    round = models.IntegerField()
    opening = models.IntegerField()
    dropped = models.BooleanField(default=False)
    threshold = models.FloatField(null=True)
    started = models.DateTimeField()
    evaluation = models.DateTimeField(null=True)
    last_event = models.DateTimeField()
    ended = models.BooleanField(default=False)
    plan = ForeignJSONField(null=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["campaign", "round", "opening"], name="factor_attempt")
        ]

    def __str__(self) -> str:
        return f"Round {self.round} in opening {self.opening}"


class Step(models.Model):
    """A check or an admission of one slot. It is kept until its round ends and the ledger takes over."""

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="steps")
    event = ForeignJSONField()

    def __str__(self) -> str:
        return f"Step {self.pk}"


class Pick(models.Model):
    """A trial that the program chose as a parent when it planned a round."""

    attempt = models.ForeignKey(Attempt, models.CASCADE, related_name="picks")
    trial = ForeignTextField()

    def __str__(self) -> str:
        return self.trial


class Call(models.Model):
    """A call as the events tell it. One that failed or still waits has no file."""

    campaign = models.ForeignKey(Campaign, models.CASCADE, related_name="calls", db_index=False)
    opening = models.IntegerField()
    sequence = models.IntegerField(help_text="Counts the calls sent in one opening.")
    round = models.IntegerField()
    dropped = models.BooleanField(default=False)
    role = ForeignTextField()
    model = ForeignTextField()
    group = models.IntegerField(null=True)
    sent = models.DateTimeField()
    returned = models.DateTimeField(null=True)
    seconds = models.FloatField(null=True)
    number = models.IntegerField(null=True, help_text="That of its file. A resume uses numbers again.")
    input = models.IntegerField(null=True)
    output = models.IntegerField(null=True)
    cache_hits = models.IntegerField(null=True)
    reasoning = models.IntegerField(null=True)
    truncated = models.BooleanField(null=True)
    error = ForeignTextField(blank=True)
    slots = models.JSONField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["campaign", "opening", "sequence"], name="factor_call")
        ]
        indexes = [
            models.Index(fields=["campaign", "round"], name="factor_call_timeline"),
            models.Index(fields=["campaign", "number"], name="factor_call_of_file"),
        ]

    def __str__(self) -> str:
        return f"{self.opening}-{self.sequence}"


class CallFile(models.Model):
    """A file of llm_log/. Its prompt and reply are the transcript of `call`."""

    campaign = models.ForeignKey(Campaign, models.CASCADE, related_name="callfiles", db_index=False)
    dropped = models.BooleanField()
    number = models.IntegerField()
    name = ForeignTextField()
    call = models.OneToOneField(ModelCall, models.CASCADE, related_name="+")
    role = ForeignTextField()
    model = ForeignTextField()
    written = models.DateTimeField()
    input = models.IntegerField(null=True)
    output = models.IntegerField(null=True)
    cache_hits = models.IntegerField(null=True)
    reasoning = models.IntegerField(null=True)
    truncated = models.BooleanField(null=True)
    thoughts = ForeignTextField(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["campaign", "dropped", "number", "name"], name="factor_call_file")
        ]

    def __str__(self) -> str:
        return f"dropped-{self.number}" if self.dropped else str(self.number)


class DocumentKind(models.TextChoices):
    CONFIG = "config"
    MEMORY = "memory"
    IC = "ic"
    TRIAL_GRAPH = "trial_graph"
    SNAPSHOT = "snapshot"
    STATE = "state"
    ZOO = "zoo"
    HOLDOUT_LOCK = "holdout_lock"


class Document(models.Model):
    """A file that is only ever read whole."""

    campaign = models.ForeignKey(Campaign, models.CASCADE, related_name="documents", db_index=False)
    kind = models.CharField(max_length=12, choices=DocumentKind)
    number = models.IntegerField(help_text="The round or opening in its name, or 0.")
    path = ForeignTextField()
    text = ForeignTextField()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["campaign", "kind", "number", "path"], name="factor_document")
        ]

    def __str__(self) -> str:
        return self.path


class Report(models.Model):
    """One version of an Acceptance report. factor-agent overwrites them; each that was seen stays here."""

    campaign = models.ForeignKey(Campaign, models.CASCADE, related_name="reports", db_index=False)
    name = ForeignTextField()
    digest = models.CharField(max_length=64)
    current = models.BooleanField(default=True)
    written = models.DateTimeField()
    factor_count = models.IntegerField()
    content = ForeignJSONField()
    factors = ForeignJSONField(help_text="Apart from the content, because there can be thousands.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["campaign", "name", "digest"], name="factor_report")]

    def __str__(self) -> str:
        return self.name
