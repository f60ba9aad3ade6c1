"""Ways to sign in: API tokens, one-time links and the token file of this machine."""

import hashlib
import secrets
from datetime import timedelta

from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.db import transaction
from django.db.models import Q
from django.urls import reverse
from django.utils import timezone

from portal.errors import InvalidArgumentError
from portal.home import home, write_private
from portal.models import ApiToken, User
from portal.services.access import audit
from portal.services.teams import create_team


@transaction.atomic
def create_token(*, actor: User, name: str, days: int | None = None) -> tuple[ApiToken, str]:
    """The token's row and its text, which is not kept."""
    text = f"skerry_{secrets.token_urlsafe(32)}"
    expires_at = timezone.now() + timedelta(days) if days else None
    token = ApiToken.objects.create(user=actor, name=name, digest=digest_of(text), expires_at=expires_at)
    audit(actor, "token.create", token, team=None)
    return token, text


@transaction.atomic
def revoke_token(*, actor: User, token: ApiToken) -> None:
    if actor.tokens.filter(pk=token.pk).delete()[0]:
        audit(actor, "token.revoke", token, team=None)


def token_user(text: str) -> User | None:
    unexpired = Q(tokens__expires_at=None) | Q(tokens__expires_at__gt=timezone.now())
    return User.objects.filter(unexpired, tokens__digest=digest_of(text), is_active=True).first()


def digest_of(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()  # 256 random bits need no slow hash


class _LinkTokens(PasswordResetTokenGenerator):
    key_salt = "skerry.sign-in"

    def _make_hash_value(self, user: User, timestamp: int) -> str:
        # Django drops the microseconds, which would let a link work twice within a second.
        return f"{user.pk}{user.password}{user.last_login}{timestamp}"


def sign_in_path(user: User) -> str:
    """A link that works until the user next signs in, and for a day at most."""
    return reverse("sign-in", args=[user.pk, _LinkTokens().make_token(user)])


@transaction.atomic
def redeem_sign_in(*, user_id: int, token: str) -> User | None:
    user = User.objects.select_for_update().filter(pk=user_id, is_active=True).first()
    if user is None or not _LinkTokens().check_token(user, token):
        return None
    User.objects.filter(pk=user.pk).update(last_login=timezone.now())
    audit(user, "user.sign_in_link", user, team=None)
    return user


@transaction.atomic
def operator() -> User:
    """The site administrator that this machine's commands act as. A new portal gets one, with no password."""
    if user := User.objects.filter(is_superuser=True, is_active=True).order_by("pk").first():
        return user
    if User.objects.exists():
        raise InvalidArgumentError("No site administrator is active. Run `skerry manage createsuperuser`.")
    user = User.objects.create_superuser("admin")
    create_team(actor=user, name="My team")
    return user


def ensure_token_file(user: User) -> None:
    path = home() / "token"
    if not (path.exists() and token_user(path.read_text().strip())):
        write_private(path, create_token(actor=user, name="Command line on the portal's machine")[1])
