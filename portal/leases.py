"""Leases give each piece of work one holder at a time, judged by the database's clock."""

import logging
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import psutil
from django.db import Error as DatabaseError
from django.db import IntegrityError, connection, transaction
from django.db.models import QuerySet
from django.db.models.functions import Now

from portal.models import Lease
from portal.prepared import planned

logger = logging.getLogger(__name__)

LIFETIME = timedelta(seconds=20)

_held: set[int] = set()
_unreleased: set[int] = set()
_keeper: threading.Thread | None = None
_keeper_lock = threading.Lock()


class LeaseLostError(Exception):
    """Another worker may have taken over, so this one must write nothing more."""


def acquire(name: str) -> Lease | None:
    """Take the lease, or return None if it has a holder. It is renewed until `release`."""
    if lease := _create(name, socket.gethostname(), os.getpid(), LIFETIME):
        _held.add(lease.pk)
        _start_keeper()
    return lease


def lend(name: str, holder: str, lifetime: timedelta) -> Lease | None:
    """Take the lease for a program on another machine. It lapses unless `prolong` is called in time."""
    return _create(name, f"remote {holder}", 0, lifetime)


def prolong(lease: Lease, lifetime: timedelta) -> None:
    Lease.objects.filter(pk=lease.pk).update(expires_at=Now() + lifetime)


def show_alive(name: str) -> None:
    """Put `name` among the `held_names` for one more lifetime."""
    if not Lease.objects.filter(name=name).update(pid=os.getpid(), expires_at=Now() + LIFETIME):
        _create(name, socket.gethostname(), os.getpid(), LIFETIME)


def _create(name: str, host: str, pid: int, lifetime: timedelta) -> Lease | None:
    try:
        with transaction.atomic():
            Lease.objects.filter(name=name, expires_at__lt=Now()).delete()
            return Lease.objects.create(name=name, host=host, pid=pid, expires_at=Now() + lifetime)
    except IntegrityError:
        return None


def release(lease: Lease) -> None:
    _held.discard(lease.pk)
    try:
        Lease.objects.filter(pk=lease.pk).delete()
    except DatabaseError:
        _unreleased.add(lease.pk)  # or the work would stand until it expires
        raise


def let_lapse(lease: Lease) -> None:
    """As `release`, but it touches no other table, so it suits a database that is not yet upgraded."""
    _held.discard(lease.pk)
    prolong(lease, -LIFETIME)


def revoke(name: str) -> None:
    """Fence out whoever holds it, and let the next worker start at once."""
    Lease.objects.filter(name=name).delete()


@contextmanager
def hold(name: str) -> Iterator[Lease | None]:
    lease = acquire(name)
    try:
        yield lease
    finally:
        if lease:
            release(lease)


def check(lease: Lease) -> None:
    """Call first in each writing transaction. The row lock keeps a successor out until the commit."""
    if not _with_id(lease.pk, locked=connection.in_atomic_block):
        raise LeaseLostError(lease.name)


@planned
def _with_id(pk: int, *, locked: bool) -> QuerySet[Lease, tuple[int]]:
    return (Lease.objects.select_for_update() if locked else Lease.objects).filter(pk=pk).values_list("pk")


def held_names(prefix: str) -> set[str]:
    alive = Lease.objects.filter(name__startswith=prefix, expires_at__gte=Now())
    return set(alive.values_list("name", flat=True))


def drop_expired() -> None:
    with transaction.atomic():
        expired = Lease.objects.select_for_update(skip_locked=True).filter(expires_at__lt=Now())
        Lease.objects.filter(pk__in=list(expired.values_list("pk", flat=True))).delete()


def drop_orphans() -> None:
    """Free what dead processes on this machine held, so that a restart need not wait for it to expire."""
    local = Lease.objects.filter(host=socket.gethostname())
    local.filter(pk__in=[lease.pk for lease in local if not _is_alive(lease.pid)]).delete()


def _is_alive(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE  # a container's init may reap late
    except psutil.NoSuchProcess:
        return False


def _start_keeper() -> None:
    global _keeper
    with _keeper_lock:
        if not (_keeper and _keeper.is_alive()):
            _keeper = threading.Thread(target=_renew_forever, name="leases", daemon=True)
            _keeper.start()


def _renew_forever() -> None:
    while True:
        time.sleep(LIFETIME.total_seconds() / 4)
        try:
            if _held:
                Lease.objects.filter(pk__in=list(_held)).update(expires_at=Now() + LIFETIME)
            if given_up := list(_unreleased):
                Lease.objects.filter(pk__in=given_up).delete()
                _unreleased.difference_update(given_up)
        except DatabaseError:
            logger.warning("Could not renew leases", exc_info=True)
        finally:
            connection.close()
