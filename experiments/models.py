from collections.abc import Mapping
from functools import cached_property

from django.db import models
from django.urls import reverse

from experiments.config import Config, read_config, read_text
from fleet.models import Evaluator, Grant
from portal import blobs
from portal.errors import InvalidArgumentError
from portal.fields import ForeignJSONField, ForeignTextField
from portal.files import Incoming, text_file
from portal.models import Scoped, Team, User
from runs.models import Run


class Experiment(Scoped):
    team = models.ForeignKey(Team, models.PROTECT, related_name="experiments")
    name = models.CharField(max_length=120)
    grant = models.OneToOneField(Grant, models.PROTECT, related_name="+")
    latest_number = models.IntegerField("version", default=0)
    updated_at = models.DateTimeField(auto_now=True)

    class Meta:
        ordering = ["-updated_at", "-pk"]
        constraints = [models.UniqueConstraint(fields=["team", "name"], name="experiment_name")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("experiment", args=[self.pk])

    def version(self, number: int | None = None) -> "Version":
        if version := self.versions.filter(number=number or self.latest_number).first():
            return version
        raise InvalidArgumentError(
            f"{self.name} has versions 1 to {self.latest_number}, and no version {number}."
        )


class Version(models.Model):
    """An experiment's folder at one moment. It never changes."""

    experiment = models.ForeignKey(Experiment, models.CASCADE, related_name="versions")
    number = models.IntegerField()
    evaluator = models.OneToOneField(
        Evaluator, models.PROTECT, related_name="version", help_text="Holds the files."
    )
    config_path = models.TextField()
    left_out = ForeignJSONField(default=list)
    note = ForeignTextField()
    created_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["-number"]
        constraints = [models.UniqueConstraint(fields=["experiment", "number"], name="version_number")]

    def __str__(self) -> str:
        return f"{self.experiment}, version {self.number}"

    def get_absolute_url(self) -> str:
        return f"{self.experiment.get_absolute_url()}?version={self.number}"

    @cached_property
    def files(self) -> dict[str, Incoming]:
        return blobs.as_files(dict(sorted(self.evaluator.files.items())))

    @cached_property
    def config(self) -> Config:
        return read_config(self.files, self.config_path)

    def require_evaluator(self) -> None:
        if self.config.evaluator not in self.files:
            raise InvalidArgumentError(
                f"{self} does not hold its evaluator, {self.config.evaluator}, so the portal cannot score it."
            )

    @property
    def seed(self) -> dict[str, str]:
        """The files that a search may change."""
        return {path: self.text(path) for path in self.config.evolved}

    def as_program(self, files: Mapping[str, str]) -> dict[str, str]:
        """Any run's candidate as this experiment's files. Other tools have their own names for the one."""
        entry = self.config.initial_program
        if not files:
            raise InvalidArgumentError("The run does not hold this candidate's text.")
        if len(files) == 1:
            return self.seed | {entry: next(iter(files.values()))}
        if unknown := files.keys() - self.seed.keys():
            raise InvalidArgumentError(
                f"It has several files, and {self} does not evolve {min(unknown)[:200]!r}."
            )
        return self.seed | dict(files)

    def files_with(self, texts: Mapping[str, str]) -> dict[str, Incoming]:
        return self.files | {
            path: text_file(path, text, executable=self.files[path].executable)
            for path, text in texts.items()
        }

    def text(self, path: str) -> str:
        return read_text(self.files, path)


class Pin(models.Model):
    """The version that a run was launched from, on whichever backend."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="pin")
    version = models.ForeignKey(Version, models.PROTECT, related_name="pins")
    seed = ForeignJSONField(default=dict, help_text="In a fork, the texts that replace the version's.")
    forked_from = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"Run {self.pk} of {self.version}"

    def text(self, path: str) -> str:
        return read_text(self.version.files_with(self.seed), path)
