"""Every failure leaves the API in one shape, the same as the command line's."""

from typing import Any

from django.core.exceptions import SuspiciousOperation
from rest_framework.response import Response

from portal.errors import (
    ERROR_TYPES,
    AuthError,
    InvalidArgumentError,
    NetworkError,
    NotAllowedError,
    SkerryError,
)


def error_response(exception: Exception, context: dict[str, Any]) -> Response | None:
    from rest_framework.views import exception_handler  # its import reads the setting that names this module

    if isinstance(exception, SuspiciousOperation):
        exception = InvalidArgumentError(str(exception))
    if isinstance(exception, SkerryError):
        return Response(exception.as_document(), status=exception.http_status)
    if response := exception_handler(exception, context):
        kinds: dict[int, type[SkerryError]] = {401: AuthError, 403: NotAllowedError, 429: NetworkError}
        kind = kinds.get(response.status_code, InvalidArgumentError)
        response.data = kind(_sentence(response.data)).as_document()
    return response


def _sentence(detail: Any) -> str:
    if isinstance(detail, dict):
        return " ".join(_sentence(v) if k == "detail" else f"{k}: {_sentence(v)}" for k, v in detail.items())
    return " ".join(map(_sentence, detail)) if isinstance(detail, list) else str(detail)


def document_errors(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    result["components"]["schemas"]["Error"] = {
        "type": "object",
        "required": ["success", "error_type", "msg", "remedy"],
        "properties": {
            "success": {"type": "boolean"},
            "error_type": {"type": "string", "enum": list(ERROR_TYPES)},
            "msg": {"type": "string"},
            "remedy": {"type": "string"},
        },
    }
    content = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    for path in result["paths"].values():
        for operation in path.values():
            operation["responses"]["default"] = {"description": "A failure", "content": content}
    return result
