"""Proposals from a language model behind an OpenAI-compatible address."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import tenacity

from fleet.engine.programs import UnusableReplyError
from fleet.plan import Model, Plan
from fleet.providers.base import Proposal, Propose, Provider, Request, Warn
from fleet.providers.openai_api import Api, Completion, RefusedPromptError, TransientError, Usage
from fleet.strategies import strategy_of
from portal.models import Connection
from portal.registries import ConnectionKind
from portal.services import connections
from portal.services.connections import Credentials
from runs.models import ModelCall, Transcript

KIND = "openai"

FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 60
LONGEST_ASKED_WAIT_SECONDS = 600
# A model that has never answered is probably misconfigured (15 s of waits); one that has, resting (3 min).
TRIES_AT_FIRST = 6
TRIES_ONCE_ANSWERED = 10
MOST_REFUSALS_IN_A_ROW = 10


class Chat:
    def __init__(self, api: Api, plan: Plan, model: Model, warn: Warn) -> None:
        self._api, self._model, self._warn = api, model, warn
        self._strategy = strategy_of(plan)
        self._answers = 0
        self._refusals_in_a_row = 0

    async def propose(self, request: Request) -> Proposal:
        call = ModelCall(model=self._model.name)
        transcript = Transcript(system=request.system, prompt=request.prompt)
        began = time.monotonic()
        try:
            completion = await self._complete(self._body(request))
        except RefusedPromptError as refusal:
            self._refusals_in_a_row += 1
            if not self._answers or self._refusals_in_a_row >= MOST_REFUSALS_IN_A_ROW:
                raise
            call.prompt_tokens, call.completion_tokens, call.cost = 0, 0, 0 if request.price else None
            return Proposal(None, str(refusal), (call, transcript))
        self._answers += 1
        self._refusals_in_a_row = 0
        usage, answer = completion.usage or Usage(), completion.choices[0]
        call.prompt_tokens, call.completion_tokens = usage.prompt_tokens, usage.written_tokens
        call.cost, call.seconds = usage.cost(request.price), time.monotonic() - began
        transcript.reply = answer.message.content or ""
        try:
            files = self._strategy.files_in(answer.message.content, answer.finish_reason, request.choice)
            return Proposal(files, call=(call, transcript))
        except UnusableReplyError as error:
            hint = " It was cut off at the token limit." if answer.finish_reason == "length" else ""
            return Proposal(None, f"{error}{hint}", (call, transcript))

    def _body(self, request: Request) -> dict[str, Any]:
        messages = [("system", request.system), ("user", request.prompt)]
        # OpenAI's reasoning models refuse max_tokens, and many other servers ignore its successor.
        limit = (
            "max_completion_tokens" if self._api.address == CONNECTION_KIND.vendor_address else "max_tokens"
        )
        options = {"temperature": self._model.temperature, limit: request.max_tokens}
        return {
            "model": self._model.name,
            "messages": [{"role": role, "content": text} for role, text in messages if text],
            **{name: value for name, value in options.items() if value is not None},
        }

    async def _complete(self, request: dict[str, Any]) -> Completion:
        answers_before = self._answers

        def out_of_tries(state: tenacity.RetryCallState) -> bool:
            nonlocal answers_before
            others_got_through, answers_before = self._answers > answers_before, self._answers
            tries = TRIES_ONCE_ANSWERED if self._answers else TRIES_AT_FIRST
            return state.attempt_number >= tries and not others_got_through

        retrying = tenacity.AsyncRetrying(
            retry=tenacity.retry_if_exception_type(TransientError),
            wait=_wait,
            stop=out_of_tries,
            before_sleep=lambda state: self._warn(f"Trying again: {_failure(state)}"),
            reraise=True,
        )
        try:
            return await retrying(self._api.complete, request)
        except TransientError as error:
            raise error.final from None


def _failure(state: tenacity.RetryCallState) -> TransientError:
    failure = state.outcome and state.outcome.exception()
    assert isinstance(failure, TransientError)
    return failure


def _wait(state: tenacity.RetryCallState) -> float:
    growing = tenacity.wait_exponential(FIRST_WAIT_SECONDS, max=LONGEST_WAIT_SECONDS)
    backoff = growing + tenacity.wait_random(max=FIRST_WAIT_SECONDS)
    return max(backoff(state), min(_failure(state).retry_after, LONGEST_ASKED_WAIT_SECONDS))


@asynccontextmanager
async def _open(
    plan: Plan, model: Model, credentials: Credentials | None, warn: Warn
) -> AsyncIterator[Propose]:
    assert credentials
    async with Api(credentials, plan.model_timeout_seconds) as api:
        yield Chat(api, plan, model, warn).propose


def _test(connection: Connection) -> str:
    """Listing the models checks the address and the key, and costs nothing."""

    async def list_models(credentials: Credentials) -> list[str]:
        async with Api(credentials, timeout_seconds=15) as api:
            return await api.model_names()

    try:
        offered = asyncio.run(list_models(connections.credentials(connection)))
    except TransientError as error:
        raise error.final from None
    if not connection.model_names:
        connections.remember_models(connection=connection, model_names=offered)
    missing = [name for name in connection.model_names if name not in offered]
    found = f"Connected. The server lists {len(offered)} model{'s' * (len(offered) != 1)}"
    return f"{found}, but not {', '.join(missing)}." if missing else f"{found}."


CHAT = Provider("OpenAI-compatible", _open, connection_kind=KIND)
CONNECTION_KIND = ConnectionKind("Language models (OpenAI-compatible)", _test, "https://api.openai.com/v1")
