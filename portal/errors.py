"""The five kinds of failure that pages, the API and the command line all report alike."""

from typing import Any, ClassVar


class SkerryError(Exception):
    """A failure whose message is fit to show to the user."""

    error_type: ClassVar[str]
    http_status: ClassVar[int]
    remedy: ClassVar[str]

    def __init__(self, message: str, **details: Any) -> None:
        super().__init__(message)
        self.details = details

    def as_document(self) -> dict[str, Any]:
        return {
            "success": False,
            "error_type": self.error_type,
            "msg": str(self),
            "remedy": self.remedy,
            **self.details,
        }


class InvalidArgumentError(SkerryError):
    error_type = "INVALID_ARGUMENT"
    http_status = 400
    remedy = "Correct what the message names and try again."


class AuthError(SkerryError):
    error_type = "AUTH_ERROR"
    http_status = 401
    remedy = "Check the token or key, or make a new one."


class NotAllowedError(SkerryError):
    error_type = "PERMISSION_ERROR"
    http_status = 403
    remedy = "Ask an owner of the team or a site administrator."


class NetworkError(SkerryError):
    error_type = "SYSTEM_NETWORK"
    http_status = 503
    remedy = "Check the address and that the service is up, then try again."


class BackendError(SkerryError):
    error_type = "API_ERROR"
    http_status = 502
    remedy = "Act on the backend's message, then try again."


ERROR_TYPES: dict[str, type[SkerryError]] = {kind.error_type: kind for kind in SkerryError.__subclasses__()}
