from functools import cached_property

from django.db import models
from django.db.models import Q
from django.utils import timezone

from fleet.models import Evaluator, Job
from ideasearch.fields import DeflatedField
from ideasearch.recipe import Recipe
from portal.fields import ForeignJSONField, ForeignTextField
from portal.models import Connection
from runs.models import Run


class TextSearch(models.Model):
    """A search that was launched here, and its place in a chain."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="text_search")
    stored_recipe = ForeignJSONField()
    previous = models.ForeignKey(Run, models.SET_NULL, null=True, related_name="next_rounds")
    round = models.IntegerField(default=1)
    goes_on = models.BooleanField(default=False, help_text="Its end is awaited, to decide on another round.")
    ending = ForeignTextField(blank=True, help_text="Why an automatic chain stopped here.")

    class Meta:
        indexes = [models.Index(fields=["run"], condition=Q(goes_on=True), name="chains_to_sweep")]

    def __str__(self) -> str:
        return f"Text search of run {self.pk}"

    @cached_property
    def recipe(self) -> Recipe:
        return Recipe.model_validate(self.stored_recipe)


class History(models.Model):
    """What a database/ tells beside its ideas."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="idea_history")
    model_scores = ForeignJSONField(help_text="By model, its running score after each scored round.")
    tally = ForeignJSONField(help_text="An ideasearch.diary.Tally.")

    def __str__(self) -> str:
        return f"History of run {self.pk}"


class OriginalFile(models.Model):
    """A file of a database/, as it was read. Not a blob: a followed folder rewrites some for each idea."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="database_files", db_index=False)
    path = ForeignTextField()
    content = DeflatedField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "path"], name="original_file_once")]

    def __str__(self) -> str:
        return self.path


class Stage(models.TextChoices):
    LAUNCH = "launch"
    FOLLOW = "follow"
    COLLECT = "collect"
    DONE = "done"


class StationJob(models.Model):
    """A search's job on a Magnus station."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="station_job")
    connection = models.ForeignKey(Connection, models.SET_NULL, null=True, related_name="+")
    address = models.CharField(max_length=500)
    job_id = models.CharField(max_length=64, blank=True)
    stage = models.CharField(max_length=10, choices=Stage, default=Stage.LAUNCH)
    due_at = models.DateTimeField(default=timezone.now)
    kill_wanted = models.BooleanField(default=False)
    trouble = ForeignTextField(blank=True, help_text="Why the last step did not get through.")

    marker = models.CharField(max_length=80, blank=True, help_text="Set just before a launch is sent.")
    listed_until = models.CharField(max_length=40, blank=True, help_text="The station's time before that.")
    attempts = models.IntegerField(default=0)
    misses = models.IntegerField(default=0, help_text="Complete listings without the marker.")

    log_offset = models.BigIntegerField(default=0)
    log_tail = ForeignTextField(blank=True)
    tally = ForeignJSONField(default=dict, help_text="An ideasearch.diary.Tally.")
    running_at = models.DateTimeField(null=True)
    progress_at = models.DateTimeField(null=True)

    result = ForeignTextField(blank=True)
    action = ForeignTextField(blank=True, help_text="It holds the download's token, so it is never shown.")
    archive = models.CharField(max_length=64, blank=True, help_text="The download as it came, in blobs.")
    diagnosis = ForeignJSONField(null=True, help_text="An ideasearch.magnus.diagnosis.Diagnosis.")

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["address", "job_id"], condition=~Q(job_id=""), name="one_run_a_job"
            )
        ]
        indexes = [models.Index(fields=["due_at"], condition=~Q(stage="done"), name="station_jobs_to_sweep")]

    def __str__(self) -> str:
        return f"Job {self.job_id} at {self.address}"


class BlueprintEvaluator(models.Model):
    """A blueprint that scores the ideas of a search on the fleet."""

    evaluator = models.OneToOneField(Evaluator, models.CASCADE, primary_key=True, related_name="blueprint")
    connection = models.ForeignKey(Connection, models.SET_NULL, null=True, related_name="+")
    blueprint_id = models.CharField(max_length=200)

    def __str__(self) -> str:
        return self.blueprint_id


class EvaluatorJob(models.Model):
    """One idea's job on a station. The row is written before the launch, and deleted with the outcome."""

    evaluator = models.ForeignKey(BlueprintEvaluator, models.CASCADE, related_name="launched")
    job = models.OneToOneField(Job, models.DO_NOTHING, db_constraint=False, related_name="+")
    station_job_id = models.CharField(max_length=64, blank=True)
    running_at = models.DateTimeField(null=True)

    def __str__(self) -> str:
        return f"Evaluator job {self.station_job_id}"
