from collections.abc import Sequence

from django.db import transaction
from django.db.models import Count, QuerySet
from django.urls import reverse
from django.utils import timezone

from portal.encryption import encrypt
from portal.errors import InvalidArgumentError
from portal.models import Role, User
from portal.services.access import audit, choose_team, require_role, require_site_admin
from runs.alerts import sending
from runs.alerts.models import Alert, Destination
from runs.alerts.registries import Message, notifiers

DEFAULT_NOTIFIER = "apprise"


@transaction.atomic
def dismiss(*, actor: User, alert: Alert) -> None:
    require_role(actor, alert.team, Role.MEMBER)
    if Alert.objects.filter(pk=alert.pk, is_open=True).update(is_open=False):
        audit(actor, "alert.dismiss", alert, team=alert.team)


def destinations(actor: User) -> QuerySet[Destination]:
    require_site_admin(actor)
    return Destination.objects.select_related("team").annotate(waiting=Count("deliveries")).order_by("name")


@transaction.atomic
def save_destination(
    *,
    actor: User,
    destination: Destination,
    name: str,
    address: str,
    team: str,
    kinds: Sequence[str],
    notifier: str,
) -> Destination:
    """Add or change one. An empty address keeps the stored one, and an empty team means all."""
    require_site_admin(actor)
    if Destination.objects.filter(name=name).exclude(pk=destination.pk).exists():
        raise InvalidArgumentError(f"There is already a destination named {name!r}.")
    notifier = notifier or destination.notifier or DEFAULT_NOTIFIER
    if address:
        destination.service = notifiers.named(notifier).service_at(address)
        destination.notifier, destination.encrypted_address = notifier, encrypt(address)
        destination.failures, destination.error, destination.quiet_until = 0, "", timezone.now()
    elif notifier != destination.notifier:
        raise InvalidArgumentError("address: This field is required.")
    action = "destination.change" if destination.pk else "destination.add"
    destination.name, destination.kinds = name, list(kinds)
    destination.team = choose_team(actor, Role.OWNER, team) if team else None
    destination.save()
    if destination.team:
        destination.deliveries.exclude(alert__team=destination.team).delete()
    audit(actor, action, destination, team=destination.team, detail=destination.service)
    return destination


@transaction.atomic
def delete_destination(*, actor: User, destination: Destination) -> None:
    require_site_admin(actor)
    audit(actor, "destination.delete", destination, team=destination.team)
    destination.delete()


def try_destination(*, actor: User, destination: Destination) -> str:
    require_site_admin(actor)
    audit(actor, "destination.test", destination, team=destination.team)
    body = f"Alerts will arrive here.\n{sending.link(reverse('alerts'))}"
    sending.send(destination, Message("Skerry: a test", body))
    # It works, so whatever waits need not sit out its back-off.
    failing = Destination.objects.filter(pk=destination.pk, failures__gt=0)
    failing.update(failures=0, error="", quiet_until=timezone.now())
    return f"Sent a test to {destination}."
