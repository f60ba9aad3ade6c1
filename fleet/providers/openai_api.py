"""The two calls of OpenAI's API that Skerry makes, to any server that speaks it.

The `openai` package takes a second to import and up to 2 ms of CPU a call, a quarter of a candidate's budget.
"""

import json
import re
from typing import Annotated, Any, Self, TypeVar
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
from pydantic import BaseModel, Field

from portal.errors import AuthError, BackendError, NetworkError, SkerryError
from portal.limits import CANDIDATE_BYTES, MB
from portal.prices import Price
from portal.services.connections import Credentials
from portal.text import shorten, storable

Reply = TypeVar("Reply", bound=BaseModel)

REAL_KEY_LENGTH = 20


class TransientError(Exception):
    """Worth another try. `final` is what to report if the tries run out."""

    def __init__(self, final: SkerryError, retry_after: float = 0) -> None:
        super().__init__(str(final))
        self.final = final
        self.retry_after = retry_after


class RefusedPromptError(BackendError):
    """The server refused this request, perhaps for its length or content, and may take another."""


class _Message(BaseModel):
    content: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


Count = Annotated[int | None, Field(lt=2**40)]


class _PromptDetails(BaseModel):
    cached_tokens: Count = None


class Usage(BaseModel):
    prompt_tokens: Count = None
    completion_tokens: Count = None
    total_tokens: Count = None
    prompt_tokens_details: _PromptDetails | None = None

    @property
    def written_tokens(self) -> int | None:
        """Some servers count a model's thinking in the total alone, and charge for it as output."""
        if self.prompt_tokens is None or self.completion_tokens is None:
            return self.completion_tokens
        return max(0, self.completion_tokens, (self.total_tokens or 0) - self.prompt_tokens)

    def cost(self, price: Price | None) -> float | None:
        if price is None or self.prompt_tokens is None or (written := self.written_tokens) is None:
            return None
        cached = (self.prompt_tokens_details or _PromptDetails()).cached_tokens or 0
        return price.of(max(0, self.prompt_tokens), written, max(0, cached))


class Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: Usage | None = None


class _Model(BaseModel):
    id: str


class _Models(BaseModel):
    data: list[_Model]


class Api:
    def __init__(self, credentials: Credentials, timeout_seconds: float) -> None:
        self.address = credentials.address
        self._credentials = credentials
        self._timeout_seconds = timeout_seconds

    async def __aenter__(self) -> Self:
        key = self._credentials.key
        self._session = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=aiohttp.ClientTimeout(total=self._timeout_seconds, sock_connect=10),
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=_proxy_for(self.address),
        )
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._session.close()

    async def complete(self, request: dict[str, Any]) -> Completion:
        return await self._call("POST", "chat/completions", request, Completion)

    async def model_names(self) -> list[str]:
        return sorted(model.id for model in (await self._call("GET", "models", None, _Models)).data)

    async def _call(self, method: str, path: str, request: Any, shape: type[Reply]) -> Reply:
        url = f"{self.address}/{path}"
        try:
            # Following a redirect would call an address that nobody approved.
            async with self._session.request(method, url, json=request, allow_redirects=False) as response:
                body = await _read(response)
        except TimeoutError:
            raise TransientError(
                NetworkError(f"{url} did not answer in time ({self._timeout_seconds:g} s).")
            ) from None
        except aiohttp.ClientError as error:
            reason = self._credentials.redact(str(error))
            raise TransientError(NetworkError(f"{url} cannot be reached: {reason}")) from None
        if response.status != 200:
            raise _failure(url, response, self._credentials.redact(body))
        try:
            # A local server's placeholder, such as 123456, may well occur in a program.
            answer = self._credentials.redact(body) if len(self._credentials.key) >= REAL_KEY_LENGTH else body
            return shape.model_validate(storable(json.loads(answer)))
        except (ValueError, RecursionError):
            # Gateways report a failure upstream this way too.
            said = _message(self._credentials.redact(body))
            final = BackendError(f"{url} did not answer as OpenAI's API does: {said}")
            raise TransientError(final) from None


def _proxy_for(address: str) -> str | None:
    """Looked up once: aiohttp's own `trust_env` does it in a thread for every request, and reads ~/.netrc."""
    url = urlsplit(address)
    return None if proxy_bypass(url.netloc) else getproxies().get(url.scheme)


async def _read(response: aiohttp.ClientResponse) -> str:
    body = bytearray()
    async for chunk in response.content.iter_any():
        body += chunk
        if len(body) > (most := 16 * max(MB, CANDIDATE_BYTES.value)):
            raise RefusedPromptError(f"The reply is longer than {most:,} bytes.")
    return body.decode(errors="replace")


def _failure(url: str, response: aiohttp.ClientResponse, body: str) -> Exception:
    status = response.status
    message = f"{url} answered HTTP {status}: {_message(body)}"
    if status in {401, 403}:
        return AuthError(message)
    if status in {400, 413, 422}:
        return RefusedPromptError(message)
    # OpenAI also answers 429 when the credit is used up, which waiting does not cure.
    if (status in {408, 409, 429} or status >= 500) and "insufficient_quota" not in body:
        asked = response.headers.get("Retry-After", "")
        return TransientError(
            BackendError(message), float(asked) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", asked) else 0
        )
    return BackendError(message)


def _message(body: str) -> str:
    try:
        return shorten(str(json.loads(body)["error"]["message"]), 1000)
    except (ValueError, LookupError, TypeError, RecursionError):
        return shorten(body.strip(), 500) or "(no message)"
