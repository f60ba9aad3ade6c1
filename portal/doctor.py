"""What can be wrong with an installation, seen from this machine. Plugins add to `checks`."""

import logging
import os
import shutil
import socket
import stat
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal

import httpx
from django.conf import settings
from django.core import checks as django_checks
from django.core.files.base import ContentFile
from django.core.files.storage import default_storage
from django.db import Error as DatabaseError
from django.db import connection
from django.db.migrations.executor import MigrationExecutor
from django.db.models.functions import Now
from django.utils import timezone
from kombu.exceptions import OperationalError as BrokerError

from portal import encryption, leases, logs, workers
from portal.celery import SCHEDULER_LEASE, app
from portal.errors import InvalidArgumentError, SkerryError
from portal.limits import GB, MB
from portal.models import User
from portal.plugins import Registry

logger = logging.getLogger(__name__)

LANDMARK = "landmark"
MOST_CLOCK_SKEW_SECONDS = 5


class WorthKnowingError(Exception):
    """Skerry works, but an administrator should hear of this."""


@dataclass(frozen=True)
class Check:
    run: Callable[[], str]
    """Says what it found, or raises a SkerryError or WorthKnowingError with the cause and its remedy."""
    needs_tables: bool = False
    only_by_name: bool = False


@dataclass(frozen=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "problem", "skipped"]
    detail: str


checks = Registry("check", Check)


def examine(names: Iterable[str] = ()) -> list[Finding]:
    chosen = list(names) or [name for name, check in checks.items() if not check.only_by_name]
    findings: list[Finding] = []
    for name in chosen:
        check = checks.named(name)
        lacks_tables = any(it.check in ("database", "migrations") and it.status != "ok" for it in findings)
        if check.needs_tables and lacks_tables:
            findings.append(Finding(name, "skipped", "It needs the database."))
            continue
        try:
            findings.append(Finding(name, "ok", check.run()))
        except WorthKnowingError as warning:
            findings.append(Finding(name, "warning", str(warning)))
        except (SkerryError, DatabaseError, BrokerError, OSError, httpx.HTTPError) as error:
            findings.append(Finding(name, "problem", logs.redact(" ".join(str(error).split()))))
    return findings


def require_fit_to_join() -> None:
    """A worker with the wrong files, key or version would fail the runs it took. Outages it can wait out."""
    if not (settings.REDIS_URL or (settings.HOME / "token").exists()):
        raise InvalidArgumentError(
            f"No portal has used {settings.HOME}, so no work would arrive here. "
            "Set REDIS_URL to the portal's, or SKERRY_HOME to its home."
        )
    for finding in examine(["database", "migrations", "broker", "files"]):
        if finding.status == "problem":
            if finding.check in ("migrations", "files"):
                raise InvalidArgumentError(finding.detail)
            logger.warning(finding.detail)


def leave_landmark() -> None:
    """An encrypted file, by which a worker can tell that it has the portal's files and key."""
    if not (default_storage.exists(LANDMARK) and encryption.is_readable(_landmark())):
        renew_landmark()


def renew_landmark() -> None:
    default_storage.save(LANDMARK, ContentFile(encryption.encrypt("Skerry").encode()))


def _landmark() -> str:
    with default_storage.open(LANDMARK) as file:
        return str(file.read().decode("ascii", "ignore"))


def _database() -> str:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except DatabaseError as error:
        raise InvalidArgumentError(f"The database cannot be opened. Check DATABASE_URL. {error}") from error
    return f"{connection.display_name} answers."


def _migrations() -> str:
    executor = MigrationExecutor(connection)
    loader = executor.loader
    if executor.migration_plan(loader.graph.leaf_nodes()):
        raise InvalidArgumentError(
            "The database is empty or older than this Skerry. "
            "Check DATABASE_URL, or start `skerry serve` or `skerry web`, which bring it up to date."
        )
    applied = loader.applied_migrations
    if any(key[0] in loader.migrated_apps and key not in loader.disk_migrations for key in applied):
        raise InvalidArgumentError("The database is newer than this Skerry. Upgrade this machine.")
    return "The tables are those of this version."


def _broker() -> str:
    try:
        with app.connection_for_write(connect_timeout=2) as broker:
            broker.ensure_connection(max_retries=0)
    except BrokerError as error:
        raise InvalidArgumentError(f"The broker cannot be reached. Check REDIS_URL. {error}") from error
    return "Redis answers." if settings.REDIS_URL else "A folder in the home, for this machine alone."


def _files() -> str:
    if not default_storage.exists(LANDMARK):
        raise InvalidArgumentError(
            f"The portal's files are not in {settings.FILES}. "
            "Set SKERRY_FILES to the folder or bucket that the portal uses, or start the portal first."
        )
    if not encryption.is_readable(_landmark()):
        raise InvalidArgumentError(
            f"The files in {settings.FILES} belong to a portal with another encryption key. "
            "Set SKERRY_ENCRYPTION_KEY to the portal's."
        )
    return f"The portal's files are in {settings.FILES}, and this is its key."


def _writing() -> str:
    default_storage.delete(default_storage.save(f"probe-{socket.gethostname()}", ContentFile(b"probe")))
    free = shutil.disk_usage(settings.HOME).free
    room = f"{free / GB:,.1f} GB is free in {settings.HOME}."
    if free < GB:
        raise (InvalidArgumentError if free < 100 * MB else WorthKnowingError)(f"Only {room}")
    return f"Files can be stored. {room}"


def _secrets() -> str:
    if stat.S_IMODE(settings.HOME.stat().st_mode) & 0o077:
        raise WorthKnowingError(f"Other users can enter the home. Run `chmod 700 {settings.HOME}`.")
    stored = list(encryption.everything_stored())
    if lost := [secret.label for secret in stored if not encryption.is_readable(secret.value)]:
        raise InvalidArgumentError(
            f"{len(lost):,} of {len(stored):,} stored secrets are under another key: {', '.join(lost[:5])}. "
            "Add that key to SKERRY_ENCRYPTION_KEY, after a comma, or enter them again."
        )
    return f"Every stored secret can be read ({len(stored):,})."


def _clock() -> str:
    theirs = User.objects.annotate(now=Now()).values_list("now", flat=True).first() or timezone.now()
    if (skew := abs((theirs - timezone.now()).total_seconds())) > MOST_CLOCK_SKEW_SECONDS:
        raise InvalidArgumentError(f"This clock is {skew:,.0f} s from the database's. Run NTP on both.")
    return "This clock agrees with the database's."


def _workers() -> str:
    if unheard := workers.unheard_queues():
        raise InvalidArgumentError(
            f"No worker listens to {', '.join(unheard)}. Start `skerry serve` or `skerry worker`."
        )
    return "Each queue has a worker."


def _scheduler() -> str:
    if not leases.held_names(SCHEDULER_LEASE):
        raise InvalidArgumentError(
            "No scheduler is sending sweeps, so dropped work is not found. "
            "Start `skerry serve` or `skerry scheduler`."
        )
    return "Sweeps are being sent."


def _this_scheduler() -> str:
    if f"{SCHEDULER_LEASE}{socket.gethostname()}" not in leases.held_names(SCHEDULER_LEASE):
        raise InvalidArgumentError("No scheduler on this host has sent a sweep lately.")
    return "A scheduler on this host is sending sweeps."


def _this_worker() -> str:
    if not workers.live().filter(host=socket.gethostname()).exists():
        raise InvalidArgumentError("No worker on this host has a recent heartbeat.")
    return "A worker on this host has a recent heartbeat."


def _https() -> str:
    if not settings.SECURE_SSL_REDIRECT:
        if settings.PUBLIC_URL or os.environ.get("SKERRY_ALLOWED_HOSTS"):
            raise WorthKnowingError(
                "Passwords and tokens cross the network as plain text. "
                "Put the portal behind a TLS proxy, and set SKERRY_PUBLIC_URL to its https:// address."
            )
        return "No address but loopback is configured."
    if issues := django_checks.run_checks(include_deployment_checks=True, tags=[django_checks.Tags.security]):
        raise InvalidArgumentError(" ".join(f"{issue.id}: {issue.msg}" for issue in issues))
    return f"Django's security checks pass for {settings.PUBLIC_URL}."


def _single_sign_on() -> str:
    if not settings.OIDC_ISSUER:
        return "Not configured."
    address = f"{settings.OIDC_ISSUER}/.well-known/openid-configuration"
    try:
        httpx.get(address, follow_redirects=True).raise_for_status()
    except httpx.HTTPError as error:
        raise InvalidArgumentError(f"{address} cannot be read. Check SKERRY_OIDC_ISSUER. {error}") from error
    return f"{settings.OIDC_ISSUER} answers."


def register_own_checks() -> None:
    checks.register("database", Check(_database))
    checks.register("migrations", Check(_migrations, needs_tables=True))
    checks.register("broker", Check(_broker))
    checks.register("files", Check(_files))
    checks.register("disk", Check(_writing))
    checks.register("secrets", Check(_secrets, needs_tables=True))
    checks.register("clock", Check(_clock, needs_tables=True))
    checks.register("workers", Check(_workers, needs_tables=True))
    checks.register("scheduler", Check(_scheduler, needs_tables=True))
    checks.register("https", Check(_https))
    checks.register("single-sign-on", Check(_single_sign_on))
    checks.register("this-worker", Check(_this_worker, needs_tables=True, only_by_name=True))
    checks.register("this-scheduler", Check(_this_scheduler, needs_tables=True, only_by_name=True))
