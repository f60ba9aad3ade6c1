"""The command line's way to the REST API."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx

from portal.cli import local
from portal.cli.output import notice
from portal.errors import ERROR_TYPES, AuthError, InvalidArgumentError, NetworkError
from portal.home import home


class Client:
    def __init__(self, url: str, token: str, **options: Any) -> None:
        self.url = url.rstrip("/")
        self._http = httpx.Client(
            base_url=f"{self.url}/api/v1/",
            headers={"Authorization": f"Bearer {token.strip()}"},
            timeout=httpx.Timeout(600, connect=10),
            **options,
        )

    def get(self, path: str, **query: Any) -> Any:
        return self.call("GET", path, params=given(query))

    def post(self, path: str, /, **fields: Any) -> Any:
        return self.call("POST", path, json=given(fields))

    def rows(self, path: str, **query: Any) -> Iterator[dict[str, Any]]:
        """Every row of a paged list."""
        offset = 0
        while True:
            page = self.get(path, limit=1000, offset=offset, **query)
            yield from page["results"]
            if not page["next"]:
                return
            offset += len(page["results"])

    def call(self, method: str, path: str, **options: Any) -> Any:
        with self.stream(method, path, **options) as response:
            response.read()
            return self._document(response) if response.content else None

    @contextmanager
    def stream(self, method: str, path: str, **options: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, path, **options) as response:
                if not response.is_success:
                    response.read()
                    failure = self._document(response)
                    details = {key: failure[key] for key in failure.keys() - {"success", "error_type", "msg"}}
                    raise ERROR_TYPES[failure["error_type"]](failure["msg"], **details)
                yield response
        except httpx.TransportError as error:
            raise NetworkError(f"The portal at {self.url} cannot be reached: {error}") from error

    def _document(self, response: httpx.Response) -> Any:
        is_json = response.headers.get("Content-Type", "").startswith("application/json")
        if not is_json or not (response.is_success or "error_type" in response.json()):
            raise NetworkError(
                f"{self.url} answered HTTP {response.status_code}, and not as Skerry's API does."
            )
        return response.json()


def given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def connect(*, needs_workers: bool = False) -> Client:
    token = os.environ.get("SKERRY_TOKEN", "").strip()
    if not (token.isascii() and token.isprintable()):
        raise AuthError("SKERRY_TOKEN holds characters that no token has.")
    if url := os.environ.get("SKERRY_URL"):
        if not token:
            raise AuthError(
                "SKERRY_URL is set without SKERRY_TOKEN. Make a token on the portal's API tokens page."
            )
        try:
            return Client(url, token)
        except httpx.InvalidURL as error:
            raise InvalidArgumentError(f"SKERRY_URL is not a URL: {error}.") from None

    portal = local.serving()
    if portal is None and needs_workers:
        portal, started = local.start_detached()
        if started:
            notice(f"Started a portal at {portal.url}. `skerry sign-in` lets you in; `skerry stop` ends it.")
    # Local requests are plain HTTP: no proxy, and no time spent loading certificates.
    transport = httpx.HTTPTransport(verify=False) if portal else _in_this_process()
    return Client(
        local.usual_url(), token or (home() / "token").read_text(), transport=transport, trust_env=False
    )


def _in_this_process() -> httpx.BaseTransport:
    """Serves the API with no worker running, so that looking at runs resumes none."""
    from django.core.handlers.wsgi import WSGIHandler

    from portal import boot

    boot.prepare()
    return httpx.WSGITransport(WSGIHandler())
