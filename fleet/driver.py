"""Runs one search: keeps model calls in flight and trades their answers for scores, with no barrier."""

import asyncio
import itertools
import logging
import random
import time
from contextlib import AsyncExitStack
from typing import Any

from asgiref.sync import sync_to_async
from django.db import Error as DatabaseError

from fleet import jobs, services
from fleet.engine.population import Choice
from fleet.ledger import Answer, Ledger
from fleet.providers.base import Propose, providers
from portal.errors import BackendError, SkerryError
from portal.leases import LeaseLostError
from portal.models import Lease
from portal.services.connections import Credentials
from runs.models import ACTIVE, RunState

logger = logging.getLogger(__name__)

REFRESH_SECONDS = 0.5  # how soon a quiet search notices that it was paused or cancelled
GATHER_SECONDS = 0.02  # answers that arrive this close together share a transaction
WARNING_SECONDS = 30  # retries come in storms, and one line tells of each
MOST_UNUSABLE_IN_A_ROW = 20


async def drive(run_id: int, lease: Lease) -> None:
    ledger = await sync_to_async(Ledger)(run_id, lease)
    if ledger.run.state not in ACTIVE:
        return
    try:
        await Driver(ledger).run()
    except (DatabaseError, LeaseLostError):
        raise  # not the search's fault: the sweep starts it again
    except Exception as error:
        await sync_to_async(ledger.fail)(_explained(error))
    else:
        await sync_to_async(ledger.end)()


def _explained(error: BaseException) -> SkerryError:
    if isinstance(error, SkerryError):
        return error
    # The run fails, because a restart would meet the same bug again and pay for model calls each time.
    logger.error("A search met an unexpected error", exc_info=error)
    return BackendError(f"Skerry met an unexpected {type(error).__name__}. The worker's log has the details.")


class Driver:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._calls: list[asyncio.Task[Answer]] = []
        self._retrying: set[asyncio.Task[Any] | None] = set()
        self._call_ended = asyncio.Event()
        self._credentials: list[Credentials | None] = []
        self._is_outdated = False
        self._unusable_in_a_row = 0
        self._warnings: list[str] = []
        self._warned_at = -float("inf")

    async def run(self) -> None:
        async with AsyncExitStack() as stack:
            propose = await self._open_models(stack)
            await sync_to_async(self._ledger.begin)()
            try:
                await self._loop(propose)
            finally:
                for call in self._calls:
                    call.cancel()
                await asyncio.gather(*self._calls, return_exceptions=True)

    async def _open_models(self, stack: AsyncExitStack) -> Propose:
        plan = self._ledger.plan
        self._credentials = await sync_to_async(self._current_credentials)()
        opened: dict[str, list[Propose]] = {}
        for model, credentials in zip(plan.models, self._credentials, strict=True):
            opening = providers[model.provider].open(plan, model, credentials, self._before_retry)
            opened.setdefault(model.label, []).append(await stack.enter_async_context(opening))
        turns = {label: itertools.cycle(proposers) for label, proposers in opened.items()}
        return lambda choice, rng: next(turns[choice.model or plan.models[0].label])(choice, rng)

    def _current_credentials(self) -> list[Credentials | None]:
        return [
            services.credentials_of(model) if providers.named(model.provider).connection_kind else None
            for model in self._ledger.plan.models
        ]

    async def _loop(self, propose: Propose) -> None:
        ledger = self._ledger
        last_news = last_refresh = time.monotonic()
        # Calls in flight are paid for, so their answers are kept even once the run is paused or has failed.
        while self._calls or (self._may_go_on() and (ledger.pending or ledger.proposed < ledger.budget)):
            if self._may_go_on():
                self._start_calls(propose)
            else:
                for call in self._calls:
                    if call in self._retrying:
                        call.cancel()
            quiet = time.monotonic() - last_news
            await self._wait(jobs.poll_delay(quiet) if ledger.pending else REFRESH_SECONDS)
            answers, failure = self._collect()
            warnings, self._warnings = self._warnings, []
            if await sync_to_async(ledger.exchange)(answers, warnings):
                last_news = time.monotonic()
            if failure or time.monotonic() - last_refresh > REFRESH_SECONDS:
                last_refresh = time.monotonic()
                await sync_to_async(self._refresh)(failure)

    def _may_go_on(self) -> bool:
        return self._ledger.run.state in ACTIVE and not self._is_outdated

    def _refresh(self, failure: SkerryError | None) -> None:
        """A withdrawn address or a deleted connection fails the run. A new key is left to the next driver."""
        self._ledger.refresh()
        try:
            self._is_outdated |= self._current_credentials() != self._credentials
        except SkerryError as error:
            failure = error
        if failure and self._may_go_on():
            self._ledger.fail(failure)

    def _start_calls(self, propose: Propose) -> None:
        ledger, concurrency = self._ledger, self._ledger.plan.concurrency
        if ledger.run.state != RunState.RUNNING:
            return
        # Calls go on while earlier answers are scored, but not so far ahead that they build on stale parents.
        # At concurrency 1 nothing overlaps, which is what lets a seed reproduce a run.
        room = min(concurrency, 2 * concurrency - 1 - len(ledger.pending), ledger.budget - ledger.proposed)
        for index in range(ledger.proposed + len(self._calls), ledger.proposed + room):
            rng = random.Random(f"{ledger.plan.random_seed} {index}")
            choice = ledger.population.choose(index, ledger.plan.examples, rng)
            self._calls.append(asyncio.create_task(self._ask(propose, choice, rng)))

    async def _ask(self, propose: Propose, choice: Choice, rng: random.Random) -> Answer:
        try:
            return Answer(choice, await propose(choice, rng))
        finally:
            self._retrying.discard(asyncio.current_task())
            self._call_ended.set()

    async def _wait(self, seconds: float) -> None:
        timer = asyncio.get_running_loop().call_later(seconds, self._call_ended.set)
        await self._call_ended.wait()
        timer.cancel()
        if any(call.done() for call in self._calls):
            await asyncio.wait(self._calls, timeout=GATHER_SECONDS)
        self._call_ended.clear()

    def _collect(self) -> tuple[list[Answer], SkerryError | None]:
        ended = [call for call in self._calls if call.done() and not call.cancelled()]
        self._calls = [call for call in self._calls if not call.done()]
        errors = [error for call in ended if (error := call.exception())]
        answers = [call.result() for call in ended if not call.exception()]
        for proposal in (answer.proposal for answer in answers):
            self._unusable_in_a_row = self._unusable_in_a_row + 1 if proposal.text is None else 0
            if self._unusable_in_a_row >= MOST_UNUSABLE_IN_A_ROW:
                streak = f"{MOST_UNUSABLE_IN_A_ROW} replies in a row were not usable"
                errors.append(BackendError(f"{streak}. The last: {proposal.problem}"))
        return answers, _explained(errors[0]) if errors else None

    def _before_retry(self, message: str) -> None:
        self._retrying.add(asyncio.current_task())
        if time.monotonic() - self._warned_at > WARNING_SECONDS:
            self._warned_at = time.monotonic()
            self._warnings.append(message)
