"""Calls to Famou through the SDK's client, with its failures turned into Skerry's five."""

import contextlib
import copy
import gzip
import json
import logging
import tempfile
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

import httpx
from pydantic import TypeAdapter, ValidationError

from experiments.famou import replies
from portal.archives import write_tar
from portal.errors import (
    AuthError,
    BackendError,
    InvalidArgumentError,
    NetworkError,
    NotAllowedError,
    SkerryError,
)
from portal.files import Incoming, decode_text
from portal.limits import CANDIDATE_BYTES, Limit
from portal.services.connections import Credentials
from portal.text import shorten

if TYPE_CHECKING:
    from famou_sdk import FamouClient

T = TypeVar("T")

VENDOR_ADDRESS = "https://pro-service.famou.com"
TIMEOUT = httpx.Timeout(30, connect=10)
LANES = 16
"""Threads spread over that many pools, since httpx probes every connection of a pool twice for each call."""
NOT_RUNNING = "ExperimentNotRunning"

_KINDS_BY_CODE: dict[str, type[SkerryError]] = {
    "InvalidAPIKey": AuthError,
    "InvalidHTTPAuthHeader": AuthError,
    "AccessDenied": NotAllowedError,
    "AccountNoPermissionHybrid": NotAllowedError,
    "InvalidRequest": InvalidArgumentError,
    "ExperimentFilesUploadOverLimit": InvalidArgumentError,
    "StartExperimentTaskNameExist": InvalidArgumentError,
}
_KINDS_BY_STATUS: dict[int, type[SkerryError]] = {401: AuthError, 403: NotAllowedError, 429: NetworkError}

_latest = threading.local()  # the reply to this thread's latest call
_adapter = cache(TypeAdapter)
_certificates = cache(httpx.create_ssl_context)


def code_of(error: SkerryError) -> str:
    return str(error.details.get("code", ""))


def may_have_arrived(error: SkerryError) -> bool:
    """Whether the cloud may have acted on the request in spite of this failure."""
    return bool(error.details.get("uncertain"))


def is_passing(error: SkerryError) -> bool:
    return isinstance(error, NetworkError) or may_have_arrived(error)


@lru_cache(maxsize=64)
def _bare_client(credentials: Credentials) -> "FamouClient":
    from famou_sdk import FamouClient

    for name in list(logging.root.manager.loggerDict):  # they write out the key, and replies that quote it
        if name.startswith("famou_sdk"):
            logging.getLogger(name).disabled = True
    sdk = FamouClient(credentials.address, credentials.key)
    sdk.client.close()
    return sdk


@lru_cache(maxsize=16 * LANES)
def _client(credentials: Credentials, lane: int) -> "FamouClient":
    sdk = copy.copy(_bare_client(credentials))
    sdk.client = httpx.Client(
        verify=_certificates(),
        timeout=TIMEOUT,
        # A log holds a connection for hours. An idle one has to outlast a sweep to be used again.
        limits=httpx.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=15),
        event_hooks={"response": [lambda response: setattr(_latest, "response", response)]},
    )
    return sdk


class Cloud:
    def __init__(self, credentials: Credentials) -> None:
        if not credentials.key:
            raise AuthError(
                f"{credentials.address} needs a key. Set FAMOU_API_KEY, or store one in a connection.",
                needs_key=True,
            )
        self.credentials = credentials
        self.warnings: list[str] = []

    @property
    def _sdk(self) -> "FamouClient":
        return _client(self.credentials, threading.get_native_id() % LANES)

    def send(self, call: Callable[["FamouClient"], object]) -> Any:
        """Make one of the SDK's calls, and return the reply's `data` as it came."""
        from famou_sdk import FamouAPIError

        _latest.response = None
        try:
            call(self._sdk)
        except httpx.RequestError as error:
            raise self._unreachable(error) from None
        except (httpx.HTTPStatusError, FamouAPIError, AttributeError, TypeError, ValueError):
            if _latest.response is None:  # otherwise the reply decides: the SDK trips on a null in a good one
                raise
        return self._open_envelope(_latest.response)

    def ask(self, shape: type[T], call: Callable[["FamouClient"], object]) -> T:
        return self.read(shape, self.send(call))

    def read(self, shape: type[T], data: Any) -> T:
        try:
            return _adapter(shape).validate_python([] if data is None else data)  # type: ignore[no-any-return, arg-type]
        except ValidationError as error:
            fields = ", ".join(".".join(map(str, each["loc"])) or "data" for each in error.errors()[:5])
            raise BackendError(f"Famou's reply has no usable {fields}.") from None

    def status(self, exp_id: str) -> replies.Status:
        return self.ask(replies.Status, lambda sdk: sdk.experiment_info(exp_id))

    def experiments(self) -> list[replies.Summary]:
        return self.ask(list[replies.Summary], lambda sdk: sdk.experiments_list())

    def estimate(self, config: str) -> replies.Estimate:
        return self.ask(replies.Estimate, lambda sdk: sdk.experiment_estimate(config))

    def package(self, file_id: str) -> replies.Package:
        return self.ask(replies.Package, lambda sdk: sdk.package_info(file_id))

    def leaderboard(self, exp_id: str, top: int) -> list[replies.Row]:
        data = self.send(lambda sdk: sdk.experiment_excellent_solution(exp_id, top=top))
        if isinstance(data, dict):  # the best solution alone, which the SDK also accepts
            data = [data] if data.get("url") else []
        return sorted(self.read(list[replies.Row], data), key=lambda row: row.rank)

    def upload(self, files: Iterable[Incoming], onto: str | None = None) -> replies.Package:
        with tempfile.NamedTemporaryFile(suffix=".tar.gz") as archive:
            with gzip.open(archive.name, "wb", compresslevel=3) as packed:
                write_tar(files, packed)  # type: ignore[arg-type]
            mode = "incremental" if onto else "full"
            return self.ask(replies.Package, lambda sdk: sdk.package_create(archive.name, mode, onto))

    def log(self, exp_id: str, replay: int, quiet_seconds: float) -> Iterator[replies.LogLine]:
        """The last `replay` lines and then new ones, until the log is over or has been quiet that long.

        It is the SDK's request. Its own method builds a client each time, and takes a refusal for a line.
        """
        from famou_sdk import __version__

        headers = {
            "x-famou-authorization": self.credentials.key,
            "x-bce-date": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
            "x-bce-request-id": f"sdk-{uuid.uuid4()}",
            "x-client-type": f"famou-python-sdk@{__version__}",
        }
        try:
            with self._sdk.client.stream(
                "POST",
                f"{self._sdk.endpoint}/api/v1/experiments?Action=GetLogs",
                headers=headers,
                json={"expId": exp_id, "playback": replay},
                timeout=httpx.Timeout(quiet_seconds, connect=TIMEOUT.connect),
            ) as response:
                if not response.is_success:
                    response.read()
                    self._open_envelope(response)
                yield from self._log_lines(response)
        except httpx.ReadTimeout:
            return
        except httpx.RequestError as error:
            raise self._unreachable(error) from None

    def _log_lines(self, response: httpx.Response) -> Iterator[replies.LogLine]:
        for text in response.iter_lines():
            try:
                envelope = json.loads(text.removeprefix("data:"))
            except ValueError:
                continue
            self._check_code(response.status_code, envelope)
            if isinstance(envelope, dict):
                line = self.read(replies.LogLine, envelope.get("data") or envelope)
                line.log = self.credentials.redact(line.log)
                yield line
                if line.is_end:
                    return

    def program(self, url: str) -> str:
        return decode_text(self.download(url, CANDIDATE_BYTES)[0], "The program")

    def download(self, url: str, limit: Limit) -> tuple[bytes, str]:
        """A file and its media type. Unlike the SDK, this offers the key only to the connection's host."""
        try:
            status, content, media_type = self._fetch(url, limit, {})
            if status == 401 and _origin(url) == _origin(self.credentials.address):
                key = {"x-famou-authorization": self.credentials.key}
                status, content, media_type = self._fetch(url, limit, key)
        except httpx.InvalidURL:
            raise BackendError("Famou gave a link that is not a URL.") from None
        except httpx.RequestError as error:
            raise NetworkError(f"A file at {httpx.URL(url).host} cannot be fetched: {error!r}") from None
        if status != 200:
            kind = NetworkError if status >= 500 or status == 429 else BackendError
            raise kind(f"{httpx.URL(url).host} answered HTTP {status} for a file that Famou linked to.")
        if media_type == "application/json":
            with contextlib.suppress(ValueError):
                self._check_code(status, httpx.Response(status, content=content).json())
        return content, media_type

    def _fetch(self, url: str, limit: Limit, headers: dict[str, str]) -> tuple[int, bytes, str]:
        content = bytearray()
        with self._sdk.client.stream("GET", url, headers=headers, follow_redirects=not headers) as response:
            for chunk in response.iter_bytes():
                content += chunk
                limit.check(len(content), "The file")
        media_type = response.headers.get("Content-Type", "").partition(";")[0].strip()
        return response.status_code, bytes(content), media_type

    def _open_envelope(self, response: httpx.Response) -> Any:
        try:
            envelope = response.json()
        except ValueError:
            envelope = None
        self._check_code(response.status_code, envelope)
        if not (response.is_success and isinstance(envelope, dict)):
            message = envelope.get("message") if isinstance(envelope, dict) else response.text
            raise self._refusal(response.status_code, "", str(message or ""))
        for part in (envelope, envelope.get("data")):
            if isinstance(part, dict) and (said := part.get("warnings") or part.get("warning")):
                texts = said if isinstance(said, list) else [said]
                self.warnings += [self.credentials.redact(f"Famou: {text}") for text in texts]
        return envelope.get("data")

    def _check_code(self, status: int, envelope: Any) -> None:
        if isinstance(envelope, dict) and envelope.get("code") not in (None, "", 0, "0", "Succeed"):
            raise self._refusal(
                status, str(envelope["code"]), str(envelope.get("message") or envelope.get("msg") or "")
            )

    def _refusal(self, status: int, code: str, message: str) -> SkerryError:
        otherwise = NetworkError if status >= 500 and not code else BackendError
        kind = _KINDS_BY_CODE.get(code) or _KINDS_BY_STATUS.get(status, otherwise)
        said = shorten(self.credentials.redact(message), 4000)
        return kind(
            f"Famou answered {code or f'HTTP {status}'}{f': {said}' if said else '.'}",
            code=self.credentials.redact(code),
            uncertain=status >= 500 or code == "InternalServerError" or (status < 400 and not code),
        )

    def _unreachable(self, error: httpx.RequestError) -> NetworkError:
        never_left = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout | httpx.PoolTimeout)
        reason = self.credentials.redact(str(error) or type(error).__name__)
        return NetworkError(
            f"Famou at {self.credentials.address} did not answer: {reason}",
            uncertain=not never_left,
            silent=True,
        )


def _origin(url: str) -> tuple[str, str, int | None]:
    parsed = httpx.URL(url)
    return parsed.scheme, parsed.host, parsed.port
