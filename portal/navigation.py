"""The sidebar, built from what plugins registered."""

from itertools import groupby
from typing import Any

from django.http import HttpRequest
from django.urls import reverse

from portal.registries import MenuItem, menu


def register_own_items() -> None:
    for name, item in {
        "connections": MenuItem("Connections", "key", "admin:portal_connection_changelist", 100, "Team"),
        "teams": MenuItem("Teams", "group", "admin:portal_team_changelist", 110, "Team"),
        "audit": MenuItem("Audit trail", "history", "admin:portal_auditentry_changelist", 120, "Team"),
        "tokens": MenuItem("API tokens", "password", "tokens", 200, "Tools"),
        "api": MenuItem("API reference", "api", "api-docs", 210, "Tools"),
        "users": MenuItem("Users", "person", "admin:portal_user_changelist", 300, "Site", True),
        "addresses": MenuItem("Approved addresses", "verified_user", "addresses", 310, "Site", True),
    }.items():
        menu.register(name, item)


def sidebar(request: HttpRequest) -> list[dict[str, Any]]:
    """An item is also lit on the pages under /<its name>/."""

    def entry(name: str, item: MenuItem) -> dict[str, Any]:
        link = reverse(item.url_name)
        active = request.path == link or (link != "/" and request.path.startswith((link, f"/{name}/")))
        return {"title": item.title, "icon": item.icon, "link": link, "active": active}

    shown = [pair for pair in menu.items() if request.user.is_superuser or not pair[1].site_admins_only]
    shown.sort(key=lambda pair: pair[1].position)
    return [
        {"title": section, "items": [entry(*pair) for pair in pairs]}
        for section, pairs in groupby(shown, key=lambda pair: pair[1].section)
    ]
