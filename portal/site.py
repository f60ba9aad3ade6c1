from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from unfold.sites import UnfoldAdminSite


class PortalSite(UnfoldAdminSite):
    """The admin site is the whole portal: any active user may enter, and teams decide what they see.

    Its index, a list of tables, is never shown: Home is served at that address.
    """

    final_catch_all_view = False
    login_template = "portal/login.html"

    def has_permission(self, request: HttpRequest) -> bool:
        return request.user.is_active

    def app_index(self, request: HttpRequest, app_label: str, extra_context: Any = None) -> HttpResponse:  # type: ignore[override]
        return redirect("admin:index")
