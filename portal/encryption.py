"""Secrets at rest. Keep each in a text column named `encrypted_...`, where key rotation finds it."""

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings

from portal.errors import AuthError


def encrypt(secret: str) -> str:
    return _cipher().encrypt(secret.encode()).decode() if secret else ""


def decrypt(stored: str, *, what: str) -> str:
    """`what` starts the error's sentence, as in "The key of 'Lab'"."""
    try:
        return _cipher().decrypt(stored).decode() if stored else ""
    except InvalidToken:
        raise AuthError(f"{what} was stored under another encryption key. Enter it again.") from None


def _cipher() -> MultiFernet:
    """The first key encrypts, and any of them decrypts."""
    return MultiFernet([Fernet(key.strip()) for key in settings.ENCRYPTION_KEY.split(",")])
