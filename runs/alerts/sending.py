"""Sends each destination what has gathered for it, as one message."""

import logging
from collections import Counter
from collections.abc import Sequence
from datetime import timedelta

from django.conf import settings
from django.db import transaction
from django.db.models import Exists, OuterRef, QuerySet
from django.urls import reverse
from django.utils import timezone

from portal import leases
from portal.bulk import slices
from portal.celery import Queue, nudge
from portal.cli import local
from portal.encryption import decrypt
from portal.errors import BackendError, SkerryError
from portal.text import shorten
from runs.alerts.models import NEWS, Alert, Delivery, Destination, Kind
from runs.alerts.registries import Message, notifiers

logger = logging.getLogger(__name__)

QUIET = timedelta(minutes=1)
LONGEST_BACK_OFF = timedelta(hours=1)
MOST_MERGED = 5000
MOST_LISTED = 10


def _due() -> QuerySet[Destination]:
    waiting = Delivery.objects.filter(destination=OuterRef("pk"))
    return Destination.objects.filter(Exists(waiting), quiet_until__lte=timezone.now())


def sweep() -> None:
    for pk in _due().values_list("pk", flat=True):
        nudge(Queue.CONTROL, "alerts.deliver", pk)


def deliver(destination_id: int) -> None:
    with leases.hold(f"alerts:{destination_id}") as lease:
        if not (lease and (destination := _due().filter(pk=destination_id).first())):
            return
        waiting = list(destination.deliveries.select_related("alert__team").order_by("pk")[:MOST_MERGED])
        this = Destination.objects.filter(pk=destination_id)
        try:
            send(destination, compose([delivery.alert for delivery in waiting], destination))
        except SkerryError as error:
            back_off = min(QUIET * 2 ** min(destination.failures, 10), LONGEST_BACK_OFF)
            this.update(
                failures=destination.failures + 1, error=str(error), quiet_until=timezone.now() + back_off
            )
            return
        # Not fenced by the lease: what was sent must be struck off, whoever holds it by now.
        with transaction.atomic():
            for part in slices([delivery.pk for delivery in waiting]):
                Delivery.objects.filter(pk__in=part).delete()
            this.update(failures=0, error="", sent_at=timezone.now(), quiet_until=timezone.now() + QUIET)


def send(destination: Destination, message: Message) -> None:
    address = decrypt(destination.encrypted_address, what=f"The address of {destination.name!r}")
    try:
        notifiers.named(destination.notifier).send(address, message)
    except SkerryError:
        raise
    except Exception as error:  # its text may hold the address, so only its type is kept
        crash = f"The notifier {destination.notifier!r} met an unexpected {type(error).__name__}."
        logger.error(crash)
        raise BackendError(crash) from None


def compose(alerts: Sequence[Alert], destination: Destination) -> Message:
    """Takes them oldest first, and lists those that need attention before the news."""
    latest_news = {alert.run_id: alert for alert in alerts if alert.kind in NEWS}
    told = [alert for alert in alerts if alert.kind != Kind.NEW_BEST or latest_news[alert.run_id] is alert]
    told.sort(key=lambda alert: alert.kind in NEWS)
    entries = [_entry(alert, destination) for alert in told[:MOST_LISTED]]
    if more := len(told) - len(entries):
        entries.append(f"And {more:,} more: {link(reverse('alerts'))}")
    counts = Counter(alert.get_kind_display().lower() for alert in told)
    summary = ", ".join(f"{count:,} {label}" for label, count in counts.items())
    return Message(f"Skerry: {_line(str(told[0])) if len(told) == 1 else summary}", "\n\n".join(entries))


def link(path: str) -> str:
    return f"{settings.PUBLIC_URL or local.usual_url()}{path}"


def _entry(alert: Alert, destination: Destination) -> str:
    team = "" if destination.team_id else f" ({alert.team})"
    lines = (f"{alert}{team}", shorten(alert.message, 300), link(alert.path))
    return "\n".join(map(_line, lines))


def _line(text: str) -> str:
    """So that a name can neither start a header nor pass for another alert."""
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
