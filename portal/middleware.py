from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.utils.deprecation import MiddlewareMixin

from portal import limits
from portal.errors import InvalidArgumentError
from portal.registries import large_uploads
from portal.trees import Limits


class RefuseOversizedRequests(MiddlewareMixin):
    """Django spools an upload of any size to disk before a view can look at it."""

    def process_view(self, request: HttpRequest, view: Callable[..., Any], *_: Any) -> HttpResponse | None:
        allowed = Limits(limits.FOLDER_BYTES, limits.FOLDER_FILES)
        name = request.resolver_match.view_name if request.resolver_match else ""
        # The API asks who is calling before it reads a body. For a page, the CSRF check reads it first.
        if name in large_uploads and (getattr(view, "csrf_exempt", False) or request.user.is_authenticated):
            allowed = large_uploads[name]
        packaging = 2048 * allowed.files.value  # an archive spends up to 2 KB of headers on each file
        try:
            allowed.size.check(int(request.META.get("CONTENT_LENGTH") or 0) - packaging, "The upload")
        except InvalidArgumentError as error:
            return JsonResponse(error.as_document(), status=413)
        return None
