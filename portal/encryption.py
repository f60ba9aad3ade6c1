"""Secrets at rest. Keep each in a text column named `encrypted_...`, where key rotation finds it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.apps import apps
from django.conf import settings
from django.db.models import QuerySet

from portal import logs
from portal.errors import AuthError, InvalidArgumentError


def encrypt(secret: str) -> str:
    logs.conceal(secret)
    return _cipher().encrypt(secret.encode()).decode() if secret else ""


def decrypt(stored: str, *, what: str) -> str:
    """`what` starts the error's sentence, as in "The key of 'Lab'"."""
    try:
        secret = _cipher().decrypt(stored).decode() if stored else ""
    except InvalidToken:
        raise AuthError(f"{what} was stored under another encryption key. Enter it again.") from None
    logs.conceal(secret)
    return secret


def is_readable(stored: str) -> bool:
    try:
        _cipher().decrypt(stored)
    except InvalidToken:
        return False
    return True


@dataclass(frozen=True)
class Stored:
    label: str
    row: QuerySet[Any]
    column: str
    value: str

    def encrypt_again(self) -> None:
        """Under the first key. A value that someone has replaced meanwhile stays as they left it."""
        unchanged = self.row.filter(**{self.column: self.value})
        unchanged.update(**{self.column: _cipher().rotate(self.value).decode()})


def everything_stored() -> Iterator[Stored]:
    for model in apps.get_models():
        rows = model._base_manager
        for column in (field.name for field in model._meta.fields if field.name.startswith("encrypted_")):
            for pk, value in rows.values_list("pk", column):
                if value:
                    yield Stored(f"{model._meta.verbose_name} {pk}", rows.filter(pk=pk), column, value)


def _cipher() -> MultiFernet:
    """The first key encrypts, and any of them decrypts."""
    try:
        return MultiFernet([Fernet(key.strip()) for key in settings.ENCRYPTION_KEY.split(",")])
    except ValueError:
        raise InvalidArgumentError(
            "SKERRY_ENCRYPTION_KEY must be 32 bytes in URL-safe base64, or several such keys with commas."
        ) from None
