"""A Magnus station, through the vendor's client, with Skerry's errors."""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import IO, Any
from urllib.parse import quote

import httpx
from pydantic import BaseModel

from portal.errors import AuthError, BackendError, InvalidArgumentError, NetworkError
from portal.limits import IMPORT_BYTES
from portal.models import Connection
from portal.registries import ConnectionKind
from portal.services import connections
from portal.services.connections import Credentials
from portal.text import shorten

KIND = "magnus"
FINAL = frozenset({"Success", "Failed", "Terminated"})
TOKEN = re.compile("magnus-secret:([a-z0-9-]{1,64})")
# The station's own words. Any other 404 is a proxy's while the station is down, or a wrong address.
NOT_FOUND = ("Job not found", "Blueprint not found", "File not found")
PAGE = 100
KEYS_MINUTES = 1440  # the job fetches its keys when it starts, which may be after a long queue


class RefusedError(BackendError):
    """The station understood, and did nothing."""


class NotFoundError(RefusedError):
    pass


class UnreachedError(NetworkError):
    """No connection was made, so the request surely had no effect."""


class Job(BaseModel):
    id: str
    task_name: str
    status: str
    created_at: str
    entry_command: str | None = None
    result: str | None = None
    action: str | None = None


class Parameter(BaseModel):
    key: str
    type: str
    default: Any = None
    is_optional: bool = False
    is_list: bool = False
    min: float | None = None
    max: float | None = None

    @property
    def is_required(self) -> bool:
        return self.default is None and not self.is_optional


class Blueprint(BaseModel):
    id: str
    title: str


class LogPage(BaseModel):
    logs: str
    page: int
    total_pages: int


class Station:
    def __init__(self, credentials: Credentials) -> None:
        from magnus import MagnusClient

        if not credentials.key:  # the client would fall back on this machine's own token
            raise AuthError(
                f"{credentials.address} needs a token. Set MAGNUS_TOKEN, or store one in a connection."
            )
        self.address = credentials.address
        self.redact = credentials.redact
        self._client = MagnusClient(token=credentials.key, address=credentials.address)

    @staticmethod
    def of(connection: Connection | None) -> "Station":
        """One client for each address and token."""
        if connection is None:
            raise InvalidArgumentError("The connection to the station has been deleted.")
        return _station(connections.credentials(connection))

    def schema(self, blueprint_id: str) -> dict[str, Parameter]:
        with self._asking():
            listed = self._client.get_blueprint_schema(_step(blueprint_id))
            return {entry["key"]: Parameter.model_validate(entry) for entry in listed}

    def blueprints(self) -> list[Blueprint]:
        return [Blueprint.model_validate(item) for item in self._pages(self._client.list_blueprints)]

    def code_of(self, blueprint_id: str) -> str | None:
        try:
            with self._asking():
                return str(self._client.get_blueprint(_step(blueprint_id))["code"])
        except NotFoundError:
            return None

    def save_blueprint(self, blueprint_id: str, title: str, description: str, code: str) -> None:
        with self._asking():
            self._client.save_blueprint(blueprint_id, title, description, code)

    def launch(self, blueprint_id: str, parameters: dict[str, Any]) -> str:
        """The SDK's launch hides whether an error was a refusal, and may read a value as a local path."""
        request = {"parameters": parameters, "use_preference": False, "save_preference": False}
        with self._asking():
            reply = self._client.http.post(f"/blueprints/{_step(blueprint_id)}/run", json=request)
            return str(self._checked(reply).json()["job_id"])

    def job(self, job_id: str) -> Job:
        with self._asking():
            return Job.model_validate(self._client.get_job(_step(job_id)))

    def jobs(self, search: str | None = None) -> Iterator[Job]:
        """The token's own jobs, newest first, without their command, result and action."""
        return (Job.model_validate(item) for item in self._pages(self._client.list_jobs, search=search))

    def log(self, job_id: str, page: int = -1) -> LogPage:
        with self._asking():
            return LogPage.model_validate(self._client.get_job_logs(_step(job_id), page))

    def kill(self, job_id: str) -> Job:
        """Terminating a finished job would overwrite its Success, so look first."""
        if (job := self.job(job_id)).status in FINAL:
            return job
        with self._asking():
            self._client.terminate_job(_step(job_id))
        return self.job(job_id)

    def upload_once(self, name: str, content: bytes) -> str:
        """From memory, where the SDK's upload needs a file on disk."""

        def upload(**form: int) -> httpx.Response:
            data = {**form, "max_downloads": 1}
            return self._client.http.post("/files/upload", data=data, files={"file": (name, content)})

        with self._asking():
            reply = upload(expire_minutes=KEYS_MINUTES)
            if reply.status_code == 400 and (most := re.search(r"\(([0-9]+) min\)", reply.text)):
                reply = upload(expire_minutes=int(most[1]))
            return str(self._checked(reply).json()["file_secret"])

    def download(self, token: str, target: IO[bytes]) -> None:
        """The SDK's download goes to its global address. A token is spent as soon as this starts."""
        patience = httpx.Timeout(600, connect=10)
        with (
            self._asking(),
            self._client.http.stream("GET", f"/files/download/{token}", timeout=patience) as reply,
        ):
            for chunk in self._checked(reply).iter_bytes():
                IMPORT_BYTES.check(target.tell() + len(chunk), "The job's database/")
                target.write(chunk)

    def _pages(self, fetch: Any, **query: Any) -> Iterator[Any]:
        skip = 0
        while True:
            with self._asking():
                page = fetch(limit=PAGE, skip=skip, **query)
                items, total = list(page["items"]), int(page["total"])
            yield from items
            skip += len(items)
            if not items or skip >= total:
                return

    def _checked(self, reply: httpx.Response) -> httpx.Response:
        if not reply.is_success:
            reply.read()
        self._client._handle_error(reply)
        return reply

    @contextmanager
    def _asking(self) -> Iterator[None]:
        from magnus.exceptions import APIError, MagnusError

        try:
            yield
        except APIError as error:
            status = error.status_code
            message = f"{self.address} answered HTTP {status}: {shorten(self.redact(str(error)), 1000)}"
            if status in (401, 403):
                raise AuthError(message) from None
            if status == 404 and str(error).startswith(NOT_FOUND):
                raise NotFoundError(message) from None
            passing = status >= 500 or status in (404, 408, 429)
            raise (NetworkError if passing else RefusedError)(message) from None
        except (MagnusError, httpx.HTTPError) as error:
            unsent = isinstance(error, httpx.ConnectError | httpx.ConnectTimeout)
            message = f"{self.address} did not answer: {self.redact(str(error))}"
            raise (UnreachedError if unsent else NetworkError)(message) from None
        except (ValueError, LookupError, TypeError, AttributeError):
            raise NetworkError(f"{self.address} did not answer as a Magnus station does.") from None


@lru_cache(maxsize=64)
def _station(credentials: Credentials) -> Station:
    return Station(credentials)


def _step(name: str) -> str:
    """The SDK puts ids into addresses as they are."""
    return quote(name, safe="").replace(".", "%2E")


def token_in(action: str) -> str:
    """The download token of a job's action. The text is a command line, which is never run."""
    try:
        words = shlex.split(action)
    except ValueError:
        words = []
    if words[:2] == ["magnus", "receive"] and (token := TOKEN.fullmatch("".join(words[2:3]))):
        return token[1]
    shown = shorten(TOKEN.sub("magnus-secret:…", action.strip()), 200)
    raise BackendError(f"The job's action is not `magnus receive SECRET`, and was not followed: {shown!r}")


def _test(connection: Connection) -> str:
    station = Station.of(connection)
    next(station.jobs(), None)
    known = [blueprint.id for blueprint in station.blueprints()]
    return f"Connected. The station {'has' if 'ideasearch' in known else 'lacks'} the ideasearch blueprint."


CONNECTION_KIND = ConnectionKind("Magnus station", _test)
