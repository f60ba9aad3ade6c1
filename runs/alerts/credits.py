"""Cloud accounts' credits, read by a worker now and then."""

from collections.abc import Iterator
from datetime import timedelta

from django.db.models import Q, QuerySet
from django.urls import reverse
from django.utils import timezone

from portal.celery import Queue, nudge
from portal.errors import SkerryError
from portal.models import Connection
from runs.alerts.models import Balance, Kind
from runs.alerts.registries import Trouble, meters

BETWEEN_READINGS = timedelta(minutes=15)


def _due() -> QuerySet[Connection]:
    stale = Q(balance=None) | Q(balance__due_at__lte=timezone.now())
    return Connection.objects.filter(stale, kind__in=list(meters), private_to=None)


def sweep() -> None:
    for pk in _due().values_list("pk", flat=True):
        nudge(Queue.CONTROL, "alerts.read_credits", pk)


def read(connection_id: int) -> None:
    if not (connection := _due().filter(pk=connection_id).first()):
        return
    Balance.objects.get_or_create(connection=connection)
    balance, now = Balance.objects.filter(connection=connection), timezone.now()
    if not balance.filter(due_at__lte=now).update(due_at=now + BETWEEN_READINGS):
        return  # another worker has it
    try:
        credits = meters[connection.kind].read(connection)
    except SkerryError as error:
        balance.update(error=str(error))
    else:
        balance.update(left=credits.left, granted=credits.granted, read_at=now, error="")


def low() -> Iterator[Trouble]:
    for balance in Balance.objects.filter(connection__kind__in=list(meters)).select_related(
        "connection__team"
    ):
        if balance.is_low:
            connection = balance.connection
            yield Trouble(
                Kind.LOW_CREDITS,
                connection.team,
                f"{balance.left:,.15g} credits are left. Top up the account before its runs stop.",
                once=connection.pk,
                subject=connection.name,
                path=reverse(meters[connection.kind].url_name),
            )
