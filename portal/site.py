from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from unfold.sites import UnfoldAdminSite


class PortalSite(UnfoldAdminSite):
    """The admin site is the whole portal: any active user may enter, and teams decide what they see."""

    final_catch_all_view = False
    login_template = "portal/login.html"

    def has_permission(self, request: HttpRequest) -> bool:
        return request.user.is_active

    def index(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:  # type: ignore[override]
        return redirect(self.get_sidebar_list(request)[0]["items"][0]["link"])

    def app_index(self, request: HttpRequest, app_label: str, extra_context: Any = None) -> HttpResponse:  # type: ignore[override]
        return self.index(request)
