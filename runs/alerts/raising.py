"""How any plugin raises an alert."""

import hashlib

from django.db import transaction
from django.db.models import Q

from portal.models import Team
from portal.text import shorten
from runs.alerts.models import NEWS, Alert, Delivery, Destination, Kind
from runs.models import Run

SUBJECT_LENGTH, MESSAGE_LENGTH = 120, 600


def raise_alert(
    kind: Kind, about: Run | Team, message: str, *, once: object = "", subject: str = "", path: str = ""
) -> Alert:
    """Tell the team, in the portal and at its destinations. Call it inside a transaction or outside.

    `once` names the occasion: a second call with the same kind, run or team, and `once` does nothing.
    `subject` and `path`, the page on which to act, default to those of `about`.
    """
    run = about if isinstance(about, Run) else None
    team_id = run.team_id if run else about.pk
    occasion = f"{kind} {about._meta.label} {about.pk} {once}"
    fingerprint = hashlib.sha256(occasion.encode(errors="replace")).hexdigest()
    if told := Alert.objects.filter(fingerprint=fingerprint).first():  # looking takes no write lock
        return told
    with transaction.atomic():
        alert, is_new = Alert.objects.get_or_create(
            fingerprint=fingerprint,
            defaults={
                "team_id": team_id,
                "run": run,
                "kind": kind,
                "subject": shorten(subject or about.name, SUBJECT_LENGTH),
                "message": shorten(message, MESSAGE_LENGTH),
                "path": path or about.get_absolute_url(),
                "is_open": kind not in NEWS,
            },
        )
        if is_new:
            Delivery.objects.bulk_create(
                Delivery(alert=alert, destination=destination)
                for destination in Destination.objects.filter(Q(team=None) | Q(team=team_id))
                if kind in (destination.kinds or Kind)
            )
    return alert
