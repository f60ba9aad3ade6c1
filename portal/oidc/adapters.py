"""The provider says who someone is, and nothing more: a newcomer gets a new account, in no team."""

import logging
from typing import Any

from allauth.account.adapter import DefaultAccountAdapter
from allauth.core.exceptions import ImmediateHttpResponse
from allauth.socialaccount.adapter import DefaultSocialAccountAdapter
from django.conf import settings
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect

from portal.services.access import audit

logger = logging.getLogger(__name__)


def refuse(request: HttpRequest, reason: str) -> HttpResponse:
    messages.error(request, reason)
    return redirect("admin:login")


class Accounts(DefaultAccountAdapter):
    def respond_user_inactive(self, request: HttpRequest, user: Any) -> HttpResponse:
        return refuse(request, "Your account has been deactivated. Ask a site administrator.")


class Identities(DefaultSocialAccountAdapter):
    def pre_social_login(self, request: HttpRequest, sociallogin: Any) -> None:
        verified = {it.email.rpartition("@")[2].lower() for it in sociallogin.email_addresses if it.verified}
        if settings.OIDC_DOMAINS and verified.isdisjoint(settings.OIDC_DOMAINS):
            reason = f"This portal admits only verified addresses at {', '.join(settings.OIDC_DOMAINS)}."
            raise ImmediateHttpResponse(refuse(request, reason))

    @transaction.atomic
    def save_user(self, request: HttpRequest, sociallogin: Any, form: Any = None) -> Any:
        user = super().save_user(request, sociallogin, form)
        audit(user, "user.create", user, team=None, detail=f"Signed in through {settings.OIDC_ISSUER}")
        return user

    def on_authentication_error(
        self,
        request: HttpRequest,
        provider: Any,
        error: Any = None,
        exception: Exception | None = None,
        extra_context: Any = None,
    ) -> None:
        logger.warning("Single sign-on failed: %r", exception or request.GET.get("error", "unknown state"))
        raise ImmediateHttpResponse(refuse(request, "Single sign-on did not complete. Try again."))
