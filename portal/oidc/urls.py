"""Only these two of allauth's views exist, so nobody registers or links accounts through the others."""

import logging

from allauth.account.utils import get_next_redirect_url
from allauth.socialaccount.adapter import get_adapter
from allauth.socialaccount.providers.openid_connect.views import callback
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_GET
from requests import RequestException

from portal.oidc.adapters import refuse

logger = logging.getLogger(__name__)


@require_GET  # the content policy lets no form lead to another site
@never_cache
def start(request: HttpRequest) -> HttpResponse:
    provider = get_adapter().get_provider(request, settings.OIDC_PROVIDER_ID)
    try:
        response: HttpResponse = provider.redirect(request, "login", get_next_redirect_url(request))
    except RequestException as error:
        logger.warning("The single sign-on provider cannot be reached: %s", error)
        return refuse(request, "The single sign-on provider cannot be reached. Try again later.")
    return response


urlpatterns = [
    path("", start, name="oidc-start"),
    path("callback/", callback, {"provider_id": settings.OIDC_PROVIDER_ID}, name="openid_connect_callback"),
]
