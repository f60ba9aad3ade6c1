from typing import Any, ClassVar, Self

from django.contrib.auth.models import AbstractUser
from django.db import models
from django.db.models import Q
from django.urls import reverse

from portal import encryption
from portal.fields import ForeignTextField


class User(AbstractUser):
    """A superuser is a site administrator, and acts as an owner of every team."""


class Role(models.TextChoices):
    """In rising order: each role may do what those before it may."""

    VIEWER = "viewer"
    MEMBER = "member"
    OWNER = "owner"


class Scoped(models.Model):
    """A row that only one team sees. Every page and endpoint reaches rows through `visible_to`."""

    team_field: ClassVar[str] = "team"

    class Meta:
        abstract = True

    @classmethod
    def visible_to(cls, user: User) -> models.QuerySet[Self]:
        rows = cls._default_manager.all()
        if user.is_superuser:
            return rows
        return rows.filter(**{f"{cls.team_field}__in": user.memberships.values("team")})


class Team(Scoped):
    team_field = "pk"

    name = models.CharField(max_length=80, unique=True)
    monthly_budget = models.FloatField(null=True, help_text="In US dollars, for the fleet's model calls.")

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("team", args=[self.pk])


class Membership(models.Model):
    team = models.ForeignKey(Team, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=10, choices=Role)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["user", "team"], name="one_role_per_team"),
            models.CheckConstraint(condition=Q(role__in=Role.values), name="role_known"),
        ]

    def __str__(self) -> str:
        return f"{self.user} in {self.team}"


class Invitation(models.Model):
    """A link that lets one person into a team. It is deleted when it is used or revoked."""

    team = models.ForeignKey(Team, models.CASCADE, related_name="invitations")
    role = models.CharField(max_length=10, choices=Role)
    label = models.CharField(max_length=80, blank=True, help_text="Whom it is meant for.")
    digest = models.CharField(max_length=64, unique=True)
    created_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    expires_at = models.DateTimeField()

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return f"invitation {self.pk}" + (f" ({self.label})" if self.label else "")


class ApprovedAddress(models.Model):
    """An address that a site administrator lets the portal call."""

    address = models.CharField(max_length=500, unique=True)
    approved_by = models.ForeignKey(User, models.PROTECT, related_name="+")
    approved_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        ordering = ["address"]

    def __str__(self) -> str:
        return self.address


class Connection(Scoped):
    team = models.ForeignKey(Team, models.CASCADE, related_name="connections")
    name = models.CharField(max_length=80)
    kind = models.CharField(max_length=40)
    address = models.CharField(max_length=500)
    encrypted_key = models.TextField(blank=True)
    model_names = models.JSONField(default=list)
    prices = models.JSONField(default=dict, help_text="A portal.prices.Price for each model that has one.")
    most_calls = models.IntegerField(null=True, help_text="At once, over all runs and workers.")
    # A key that came with one launch. It is in no list, and no other run can use it.
    private_to = models.ForeignKey(User, models.PROTECT, null=True, related_name="+")

    class Meta:
        ordering = ["name", "pk"]
        constraints = [
            models.UniqueConstraint(
                fields=["team", "name"], condition=Q(private_to=None), name="connection_name"
            )
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("connection", args=[self.pk])

    @classmethod
    def visible_to(cls, user: User) -> models.QuerySet[Self]:
        return super().visible_to(user).filter(private_to=None)

    def set_key(self, key: str) -> None:
        self.encrypted_key = encryption.encrypt(key)

    def decrypt_key(self) -> str:
        return encryption.decrypt(self.encrypted_key, what=f"The key of {self.name!r}")


class ApiToken(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=80)
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.name


class AuditEntry(Scoped):
    team = models.ForeignKey(Team, models.PROTECT, null=True, related_name="+")
    actor = models.ForeignKey(User, models.PROTECT, related_name="+")
    action = models.CharField(max_length=60)
    target = ForeignTextField()
    detail = ForeignTextField(blank=True)
    at = models.DateTimeField("when", auto_now_add=True)

    class Meta:
        ordering = ["-pk"]
        verbose_name_plural = "audit trail"

    def __str__(self) -> str:
        return f"{self.action} {self.target}"

    @classmethod
    def visible_to(cls, user: User) -> models.QuerySet[Self]:
        own: models.QuerySet[Any] = cls._default_manager.filter(team=None, actor=user)
        return super().visible_to(user) | own


class Lease(models.Model):
    """The right to do one piece of work. The id is the fencing number: each new holder gets a higher one."""

    name = models.CharField(max_length=120, unique=True)
    host = models.CharField(max_length=255)
    pid = models.IntegerField()
    expires_at = models.DateTimeField()

    def __str__(self) -> str:
        return self.name


class Worker(models.Model):
    """A `skerry serve` or `skerry worker`, as its last heartbeat described it. See portal.workers."""

    host = models.CharField(max_length=255)
    pid = models.IntegerField()
    queues = models.JSONField()
    labels = models.JSONField(default=list)
    slots = models.IntegerField(help_text="How many evaluations it can run at once.")
    started_at = models.DateTimeField(auto_now_add=True)
    seen_at = models.DateTimeField(help_text="By the database's clock.")

    class Meta:
        ordering = ["host", "pid"]
        constraints = [models.UniqueConstraint(fields=["host", "pid"], name="worker_once")]

    def __str__(self) -> str:
        return f"{self.host}:{self.pid}"


class DiscardedFile(models.Model):
    """A stored file that goes when it is due, unless a row names it then. See portal.discards."""

    name = models.CharField(max_length=255, primary_key=True)
    due_at = models.DateTimeField(db_index=True)

    def __str__(self) -> str:
        return self.name
