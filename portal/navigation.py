"""The sidebar, built from what plugins registered."""

from itertools import groupby
from typing import Any

from django.http import HttpRequest
from django.urls import reverse

from portal.registries import MenuItem, menu


def register_own_items() -> None:
    for item in [
        MenuItem("Connections", "key", "admin:portal_connection_changelist", 100, "Team"),
        MenuItem("Teams", "group", "admin:portal_team_changelist", 110, "Team"),
        MenuItem("Audit trail", "history", "admin:portal_auditentry_changelist", 120, "Team"),
        MenuItem("API tokens", "password", "tokens", 200, "Tools"),
        MenuItem("API reference", "api", "api-docs", 210, "Tools"),
        MenuItem("Users", "person", "admin:portal_user_changelist", 300, "Site", site_admins_only=True),
        MenuItem("Approved addresses", "verified_user", "addresses", 310, "Site", site_admins_only=True),
    ]:
        menu.register(item.url_name, item)


def sidebar(request: HttpRequest) -> list[dict[str, Any]]:
    shown = [item for item in menu.values() if request.user.is_superuser or not item.site_admins_only]
    shown.sort(key=lambda item: item.position)
    return [
        {
            "title": section,
            "items": [
                {"title": item.title, "icon": item.icon, "link": reverse(item.url_name)} for item in items
            ],
        }
        for section, items in groupby(shown, key=lambda item: item.section)
    ]
