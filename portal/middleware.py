from collections.abc import Callable

from django.http import HttpRequest, HttpResponse, JsonResponse

from portal import limits
from portal.errors import InvalidArgumentError

View = Callable[[HttpRequest], HttpResponse]


def refuse_oversized_requests(get_response: View) -> View:
    """Django spools an upload of any size to disk before a view can look at it."""

    def middleware(request: HttpRequest) -> HttpResponse:
        # An archive spends up to 2 KB of headers on each file.
        packaging = 2048 * limits.FOLDER_FILES.value
        try:
            limits.FOLDER_BYTES.check(int(request.META.get("CONTENT_LENGTH") or 0) - packaging, "The upload")
        except InvalidArgumentError as error:
            return JsonResponse(error.as_document(), status=413)
        return get_response(request)

    return middleware
