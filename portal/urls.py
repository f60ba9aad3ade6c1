from django.apps import apps
from django.contrib import admin
from django.http import HttpRequest, JsonResponse
from django.urls import include, path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerSplitView

from portal.plugins import PluginConfig


def healthz(request: HttpRequest) -> JsonResponse:
    return JsonResponse({"status": "ok"})


plugins = [config for config in apps.get_app_configs() if isinstance(config, PluginConfig)]

urlpatterns = [
    path("healthz", healthz, name="healthz"),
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
