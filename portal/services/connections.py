"""Addresses and their keys. A key only ever goes to the address it was given with."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import httpx
from django.db import transaction

from portal.errors import InvalidArgumentError, NotAllowedError
from portal.models import ApprovedAddress, Connection, Role, Team, User
from portal.registries import connection_kinds
from portal.services.access import audit, require_role, require_site_admin


@dataclass(frozen=True)
class Credentials:
    address: str
    key: str = field(repr=False)

    def redact(self, text: str) -> str:
        """Some services quote the key in their error messages. Placeholders such as "x" are left alone."""
        return text.replace(self.key, "[key]") if len(self.key) >= 6 else text


def credentials(connection: Connection) -> Credentials:
    """The only way to a stored key, so that nothing calls an address that is not approved."""
    _require_approved(connection)
    return Credentials(connection.address, connection.decrypt_key())


def clean_address(text: str) -> str:
    try:
        url = httpx.URL(text.strip())
    except httpx.InvalidURL as error:
        raise InvalidArgumentError(f"The address is not a URL: {error}.") from None
    if url.scheme not in {"http", "https"} or not re.fullmatch(r"[\w.:-]+", url.host):
        raise InvalidArgumentError("The address must start with http:// or https:// and name a host.")
    if url.userinfo or url.query or url.fragment:
        raise InvalidArgumentError(
            "The address is shown to the team, so it cannot hold a password or a query."
        )
    if len(address := str(url).rstrip("/?#")) > 500:
        raise InvalidArgumentError("The address is longer than 500 characters.")
    return address


def is_approved(connection: Connection) -> bool:
    kind = connection_kinds.get(connection.kind)  # its plugin may have been uninstalled
    is_vendors = kind is not None and connection.address == kind.vendor_address
    return is_vendors or ApprovedAddress.objects.filter(address=connection.address).exists()


@transaction.atomic
def approve_address(*, actor: User, address: str) -> ApprovedAddress:
    require_site_admin(actor)
    approved, created = ApprovedAddress.objects.get_or_create(
        address=clean_address(address), defaults={"approved_by": actor}
    )
    if created:
        audit(actor, "address.approve", approved, team=None)
    return approved


@transaction.atomic
def withdraw_address(*, actor: User, approved: ApprovedAddress) -> None:
    require_site_admin(actor)
    approved.delete()
    audit(actor, "address.withdraw", approved, team=None)


@transaction.atomic
def create_connection(
    *,
    actor: User,
    team: Team,
    kind: str,
    name: str,
    address: str,
    key: str,
    model_names: Sequence[str] = (),
    **terms: Any,
) -> Connection:
    """`terms` are its `prices` and `most_calls`."""
    connection = Connection(team=team, kind=kind, **terms)
    _save(actor, connection, name=name, address=address, key=key, model_names=model_names)
    audit(actor, "connection.create", connection, team=team, detail=connection.address)
    return connection


@transaction.atomic
def update_connection(
    *,
    actor: User,
    connection: Connection,
    name: str,
    address: str,
    key: str,
    model_names: Sequence[str],
    **terms: Any,
) -> Connection:
    """An empty key keeps the stored one, unless the address changes."""
    connection = Connection.objects.select_for_update().get(pk=connection.pk)
    vars(connection).update(terms)
    _save(actor, connection, name=name, address=address, key=key, model_names=model_names)
    audit(actor, "connection.update", connection, team=connection.team, detail=connection.address)
    return connection


@transaction.atomic
def delete_connection(*, actor: User, connection: Connection) -> None:
    require_role(actor, connection.team, Role.OWNER)
    connection.delete()
    audit(actor, "connection.delete", connection, team=connection.team)


def try_connection(*, actor: User, connection: Connection) -> str:
    require_role(actor, connection.team, Role.MEMBER)
    audit(actor, "connection.test", connection, team=connection.team)
    return connection_kinds.named(connection.kind).test(connection)


def remember_models(*, connection: Connection, model_names: Sequence[str]) -> None:
    connection.model_names = list(model_names)
    connection.save(update_fields=["model_names"])


@transaction.atomic
def connection_for_launch(
    *, actor: User, team: Team, kind: str, address: str, key: str, save: bool, model_names: Sequence[str] = ()
) -> Connection:
    """The connection for an address and key that came with a launch: private to it unless `save` is set."""
    require_role(actor, team, Role.MEMBER)
    address = clean_address(address or connection_kinds.named(kind).vendor_address)
    name = httpx.URL(address).netloc.decode()[:80]
    stored = Connection.visible_to(actor).filter(team=team, kind=kind, address=address).first()
    if stored and save:
        names = list(dict.fromkeys([*stored.model_names, *model_names]))
        connection = update_connection(
            actor=actor, connection=stored, name=stored.name, address=address, key=key, model_names=names
        )
    elif save:
        connection = create_connection(
            actor=actor, team=team, kind=kind, name=name, address=address, key=key, model_names=model_names
        )
    elif stored and not key:
        connection = stored
    else:
        connection = Connection(team=team, kind=kind, name=name, private_to=actor)
        _point(actor, connection, address, key)
    _require_approved(connection)
    return connection


def replace_private_key(*, actor: User, connection: Connection, key: str) -> None:
    require_may_spend(actor, connection)
    _point(actor, connection, connection.address, key)


def require_may_spend(actor: User, connection: Connection | None) -> None:
    if connection and connection.private_to_id not in {None, actor.pk}:
        raise NotAllowedError(f"This run uses a key that is private to {connection.private_to}.")


def _save(
    actor: User, connection: Connection, *, name: str, address: str, key: str, model_names: Sequence[str]
) -> None:
    require_role(actor, connection.team, Role.OWNER)
    if connection.team.connections.filter(name=name, private_to=None).exclude(pk=connection.pk).exists():
        raise InvalidArgumentError(f"The team already has a connection named {name!r}.")
    connection.name = name
    connection.model_names = list(model_names)
    _point(actor, connection, address or connection_kinds.named(connection.kind).vendor_address, key)


def _point(actor: User, connection: Connection, address: str, key: str) -> None:
    address, key = clean_address(address), key.strip()
    if not (key.isascii() and key.isprintable()):
        raise InvalidArgumentError("The key holds a line break or a character outside ASCII. Copy it again.")
    moved = address != connection.address
    if key or moved:
        connection.set_key(key)
    connection.address = address
    connection.save()
    if moved and actor.is_superuser and not is_approved(connection):
        approve_address(actor=actor, address=address)


def _require_approved(connection: Connection) -> None:
    if not is_approved(connection):
        raise NotAllowedError(f"A site administrator has not approved the address {connection.address}.")
