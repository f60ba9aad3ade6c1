from django.apps import apps
from django.conf import settings
from django.contrib import admin
from django.urls import include, path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView

from portal import health
from portal.api import schema  # noqa: F401 (registers its extensions)
from portal.plugins import PluginConfig

plugins = [config for config in apps.get_app_configs() if isinstance(config, PluginConfig)]

urlpatterns = [
    path("healthz", health.healthz, name="healthz"),
    path("readyz", health.readyz, name="readyz"),
    *([path("oidc/", include("portal.oidc.urls"))] if settings.OIDC_ISSUER else []),
    path("api/v1/schema/", SpectacularAPIView.as_view(), name="api-schema"),
    path("api/v1/", SpectacularSwaggerSplitView.as_view(url_name="api-schema"), name="api-docs"),
    path("api/v1/", include("portal.api.views")),
    *[path("api/v1/", include(plugin.api_urls)) for plugin in plugins if plugin.api_urls],
    path("", include("portal.pages.urls")),
    *[path("", include(plugin.page_urls)) for plugin in plugins if plugin.page_urls],
    path("", admin.site.urls),
]

handler403 = "portal.pages.base.forbidden"
handler404 = "portal.pages.base.not_found"
