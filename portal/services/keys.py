"""Changing the encryption key. Wherever it is interrupted, every secret can still be read."""

import os
from dataclasses import dataclass, field

from cryptography.fernet import Fernet
from django.conf import settings

from portal import doctor, encryption, workers
from portal.errors import InvalidArgumentError
from portal.home import home, write_private
from portal.models import User
from portal.services.access import audit, require_site_admin


@dataclass
class Rotation:
    rotated: int = 0
    unreadable: list[str] = field(default_factory=list)


def is_in_home() -> bool:
    return not os.environ.get("SKERRY_ENCRYPTION_KEY")


def encrypt_again(*, actor: User) -> Rotation:
    require_site_admin(actor)
    if "," not in settings.ENCRYPTION_KEY:
        raise InvalidArgumentError(
            "SKERRY_ENCRYPTION_KEY holds one key. On every machine, put a new one before it, with a comma, "
            "and restart. `openssl rand -base64 32 | tr +/ -_` makes one."
        )
    rotation = Rotation()
    for secret in encryption.everything_stored():
        if encryption.is_readable(secret.value):
            secret.encrypt_again()
            rotation.rotated += 1
        else:
            rotation.unreadable.append(secret.label)
    doctor.renew_landmark()
    audit(actor, "key.rotate", "The encryption key", team=None, detail=f"{rotation.rotated:,} secrets")
    return rotation


def replace_home_key(*, actor: User) -> Rotation:
    require_site_admin(actor)
    if worker := workers.live().first():
        raise InvalidArgumentError(f"The worker {worker} holds the old key. Stop every worker first.")
    new = Fernet.generate_key().decode()
    _keep(f"{new},{settings.ENCRYPTION_KEY}")
    rotation = encrypt_again(actor=actor)
    os.sync()  # SQLite does not flush each commit, and the rows must outlast the old key
    _keep(new)
    return rotation


def _keep(keys: str) -> None:
    write_private(home() / "encryption.key", keys)
    settings.ENCRYPTION_KEY = keys
