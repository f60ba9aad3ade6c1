from django.apps import AppConfig, apps
from django.contrib import admin


class OidcConfig(AppConfig):
    name = "portal.oidc"

    def ready(self) -> None:
        """The portal has no use for allauth's own admin pages."""
        for model in apps.get_models():
            if model.__module__.startswith("allauth.") and admin.site.is_registered(model):
                admin.site.unregister(model)
