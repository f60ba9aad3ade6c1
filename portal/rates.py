"""Limits on requests a minute. The counters are in Redis, or without it in the only web process."""

import logging
import time
from typing import Any

from django.conf import settings
from django.core.cache import caches
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin
from redis import RedisError
from rest_framework.exceptions import Throttled
from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from portal.limits import Limit
from portal.pages.base import show

logger = logging.getLogger(__name__)

API = Limit("SKERRY_MAX_API_REQUESTS", 12_000, "requests a minute")
ANONYMOUS = Limit("SKERRY_MAX_ANONYMOUS_REQUESTS", 60, "requests a minute")
SIGN_INS = Limit("SKERRY_MAX_SIGN_INS", 60, "attempts a minute")


def seconds_to_wait(limit: Limit, who: str) -> int:
    """Count one request. Returns 0 if it is within the limit."""
    minute, second = divmod(int(time.time()), 60)
    key, counters = f"{limit.setting}:{who}:{minute}", caches["rates"]
    try:
        count = 1 if counters.add(key, 1, timeout=120) else counters.incr(key)
    except (RedisError, ValueError) as error:  # the second: Redis was emptied between the two calls
        logger.info("A request was not counted: %s", error)  # the portal works on while Redis is away
        return 0
    return 60 - second if count > limit.value else 0


def client_address(request: Any) -> str:
    """Believes only as much of X-Forwarded-For as SKERRY_PROXIES says that our own proxies wrote."""
    return BaseThrottle().get_ident(request) or ""


class ApiThrottle(BaseThrottle):
    def allow_request(self, request: Request, view: Any) -> bool:
        if request.user.is_authenticated:
            limit, who = API, str(request.user.pk)
        else:
            limit, who = ANONYMOUS, client_address(request)
        if wait := seconds_to_wait(limit, who):
            raise Throttled(wait, limit.refusal("Your use of the API"))
        return True


class LimitSignIns(MiddlewareMixin):
    """django-axes guards each account. This stops one address from trying many accounts."""

    def process_view(self, request: HttpRequest, *_: Any) -> HttpResponse | None:
        name = request.resolver_match.view_name if request.resolver_match else ""
        is_attempt = name == "oidc-start" or (name == settings.LOGIN_URL and request.method == "POST")
        if is_attempt and (wait := seconds_to_wait(SIGN_INS, client_address(request))):
            reason = SIGN_INS.refusal("Signing in from your address")
            return _too_many(request, f"{reason} Try again in {wait} s.", wait)
        return None


def locked_out(request: HttpRequest, *_: Any) -> HttpResponse:
    minutes = round(settings.AXES_COOLOFF_TIME * 60)
    return _too_many(request, f"Too many wrong passwords. Try again in {minutes} minutes.", minutes * 60)


def _too_many(request: HttpRequest, reason: str, wait: int) -> HttpResponse:
    response = show(request, "portal/signed_out.html", "Please wait", status=429, error=reason)
    response["Retry-After"] = str(wait)
    return response
