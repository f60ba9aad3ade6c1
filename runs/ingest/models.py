"""Where imported runs come from, and how far each has been read."""

from typing import Self

from django.db import models
from django.db.models import F, Q
from django.urls import reverse
from django.utils import timezone

from portal.fields import ForeignJSONField, ForeignTextField
from portal.models import Scoped, Team, User
from runs.ingest.liveness import Liveness
from runs.models import Candidate, Run

DUE = Q(wanted__gt=F("served"))


class Way(models.TextChoices):
    FOLDER = "folder", "Folder on the server"
    ARCHIVE = "archive", "Uploaded archive"
    MIRROR = "mirror", "Sent by skerry ingest"


class Feed(Scoped):
    """A place that holds runs: a root folder, an archive, or a folder on someone's machine."""

    team = models.ForeignKey(Team, models.PROTECT, related_name="+")
    way = models.CharField(max_length=10, choices=Way)
    location = ForeignTextField(help_text="A path, an archive's file name, or host:path.")
    digest = models.CharField(max_length=64, blank=True, help_text="An archive's SHA-256.")
    upload = models.CharField(max_length=64, blank=True, help_text="Its name in storage, until it is read.")
    followed = models.BooleanField(default=True, help_text="False once a root folder is removed.")
    created_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    created_at = models.DateTimeField(default=timezone.now)
    searched_at = models.DateTimeField(null=True, help_text="When it was last searched for runs.")
    problem = ForeignTextField(blank=True)

    class Meta:
        ordering = ["-pk"]
        verbose_name = "import"
        constraints = [
            models.UniqueConstraint(fields=["team", "way", "location", "digest"], name="feed_once")
        ]

    def __str__(self) -> str:
        return self.location

    def get_absolute_url(self) -> str:
        return reverse("import", args=[self.pk])

    @property
    def busy(self) -> bool:
        """Whether runs are still to be found or read."""
        unsearched = self.way != Way.MIRROR and not self.searched_at
        return self.followed and (unsearched or self.origins.filter(DUE, problem="").exists())


class Origin(Scoped):
    """The folder that one run is read from."""

    team_field = "feed__team"

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="origin")
    feed = models.ForeignKey(Feed, models.PROTECT, related_name="origins")
    path = ForeignTextField(blank=True, help_text="Within the feed.")
    token = models.CharField(max_length=32, blank=True, help_text="How its files stood at the last look.")
    # It is due while `wanted` is ahead. A change during a reading moves it ahead again.
    wanted = models.BigIntegerField(default=1)
    served = models.BigIntegerField(default=0)
    read_at = models.DateTimeField(null=True, help_text="When it was last read to the end.")
    bytes_total = models.BigIntegerField(null=True, help_text="Set during the first reading.")
    bytes_read = models.BigIntegerField(default=0)
    vanished = models.BooleanField(default=False)
    replaced = models.BooleanField(default=False, help_text="Vanished for good: another run has its path.")
    problem = ForeignTextField(blank=True, help_text="Why the last reading stopped short.")
    retry_at = models.DateTimeField(null=True)
    process = ForeignJSONField(null=True, help_text="The writer, as the run's files name it.")
    liveness = models.CharField(max_length=10, default=Liveness.UNKNOWN.value)
    report = ForeignJSONField(
        null=True, help_text="The process that `skerry ingest` looked for, and its finding."
    )
    heard_at = models.DateTimeField(null=True, help_text="When `skerry ingest` last reported.")

    class Meta:
        ordering = ["pk"]
        constraints = [
            models.UniqueConstraint(fields=["feed", "path"], condition=Q(replaced=False), name="origin_once")
        ]
        indexes = [models.Index(fields=["feed"], condition=DUE, name="origins_due")]

    def __str__(self) -> str:
        return f"{self.feed.location}/{self.path}".rstrip("/")

    @classmethod
    def visible_to(cls, user: User) -> models.QuerySet[Self]:
        return super().visible_to(user).filter(run__deleted=False)

    @property
    def due(self) -> bool:
        return self.wanted > self.served

    @property
    def percent_read(self) -> int | None:
        """None unless a first reading is under way."""
        return min(99, 100 * self.bytes_read // self.bytes_total) if self.bytes_total else None


class Dismissal(models.Model):
    """A folder whose run was deleted, and which is therefore not read again."""

    feed = models.ForeignKey(Feed, models.CASCADE, related_name="dismissals", db_index=False)
    path = ForeignTextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["feed", "path"], name="dismissal_once")]

    def __str__(self) -> str:
        return self.path


class MirroredFile(models.Model):
    """A file that `skerry ingest` sent, or a folder of them. Its content is a series of pieces."""

    origin = models.ForeignKey(Origin, models.CASCADE, related_name="files", db_index=False)
    parent = models.TextField()
    name = models.TextField()
    is_folder = models.BooleanField(default=False)
    size = models.BigIntegerField(default=0)
    checksum = models.BigIntegerField(default=0, help_text="CRC-32, which can be continued as it grows.")
    modified = models.FloatField(default=0)
    stamp = models.TextField(help_text="The sender's.")
    identity = models.CharField(max_length=32)
    problem = ForeignTextField(blank=True, help_text="Why the sender could not read it.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["origin", "parent", "name"], name="mirrored_once")]

    def __str__(self) -> str:
        return f"{self.parent}/{self.name}".lstrip("/")


class Piece(models.Model):
    file = models.ForeignKey(MirroredFile, models.CASCADE, related_name="pieces", db_index=False)
    offset = models.BigIntegerField(help_text="In the file.")
    size = models.BigIntegerField()
    bundle = models.CharField(max_length=64, db_index=True, help_text="A name in Django's storage.")
    start = models.BigIntegerField(help_text="In the bundle, which is all that one request brought.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["file", "offset"], name="piece_once")]

    def __str__(self) -> str:
        return f"{self.size} bytes at {self.offset}"


class Cursor(models.Model):
    """How far a file has been read, or a note that a reader keeps."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_index=False)
    scope = models.TextField()
    key = ForeignTextField()
    value = ForeignJSONField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["run", "scope", "key"], name="cursor_once")]

    def __str__(self) -> str:
        return f"{self.scope} {self.key}"


class Damage(models.Model):
    run = models.ForeignKey(Run, models.CASCADE, related_name="damage", db_index=False)
    path = ForeignTextField()
    line = models.BigIntegerField(help_text="From 1, or 0 for the file as a whole.")
    message = ForeignTextField()

    class Meta:
        ordering = ["path", "line"]
        constraints = [models.UniqueConstraint(fields=["run", "path", "line"], name="damage_once")]

    def __str__(self) -> str:
        return (
            f"{self.path}, line {self.line}: {self.message}" if self.line else f"{self.path}: {self.message}"
        )


class AwaitedParent(models.Model):
    """A parent that a candidate names, and that has not been read."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="+", db_index=False)
    key = ForeignTextField()
    child = models.ForeignKey(Candidate, models.CASCADE, related_name="+")
    all_parents = ForeignJSONField(help_text="The keys of all the child's parents, in order.")

    class Meta:
        indexes = [models.Index(fields=["run", "key"], name="children_awaiting")]

    def __str__(self) -> str:
        return self.key
