"""Runs one search: keeps model calls in flight and trades their answers for scores, with no barrier."""

import asyncio
import itertools
import logging
import random
import time
from contextlib import AsyncExitStack

from asgiref.sync import sync_to_async
from django.db import Error as DatabaseError

from fleet import jobs, services
from fleet.engine.population import Choice
from fleet.ledger import Answer, Ledger
from fleet.providers.base import Propose, providers
from portal.errors import BackendError, SkerryError
from portal.leases import LeaseLostError
from portal.models import Lease
from runs.models import ACTIVE, RunState

logger = logging.getLogger(__name__)

REFRESH_SECONDS = 0.5  # how soon a quiet search notices that it was paused or cancelled
GATHER_SECONDS = 0.02  # answers that arrive this close together share a transaction
WARNING_SECONDS = 30  # retries come in storms, and one line tells of each


async def drive(run_id: int, lease: Lease) -> None:
    ledger = await sync_to_async(Ledger)(run_id, lease)
    if ledger.run.state not in ACTIVE:
        return
    failure = None
    try:
        await Driver(ledger).run()
    except SkerryError as error:
        failure = error
    except (DatabaseError, LeaseLostError):
        raise  # not the search's fault: the sweep starts it again
    except Exception as error:
        # Restarting would meet the same bug again, and pay for model calls each time.
        logger.exception("Run %s met an unexpected error", run_id)
        failure = BackendError(
            f"Skerry met an unexpected {type(error).__name__}. The worker's log has the details."
        )
    await sync_to_async(ledger.end)(failure)


class Driver:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._calls: list[asyncio.Task[Answer]] = []
        self._call_ended = asyncio.Event()
        self._failure: BaseException | None = None
        self._warnings: list[str] = []
        self._warned_at = -float("inf")

    async def run(self) -> None:
        ledger = self._ledger
        async with AsyncExitStack() as stack:
            propose = await self._open_models(stack)
            await sync_to_async(ledger.begin)()
            try:
                await self._loop(propose)
            finally:
                for call in self._calls:
                    call.cancel()
                await asyncio.gather(*self._calls, return_exceptions=True)
        if self._failure:
            raise self._failure

    async def _open_models(self, stack: AsyncExitStack) -> Propose:
        plan = self._ledger.plan
        opened: dict[str, list[Propose]] = {}
        for model in plan.models:
            provider, credentials = providers.named(model.provider), None
            if provider.connection_kind:
                credentials = await sync_to_async(services.credentials_of)(model)
            proposer = await stack.enter_async_context(provider.open(plan, model, credentials, self._warn))
            opened.setdefault(model.label, []).append(proposer)
        turns = {label: itertools.cycle(proposers) for label, proposers in opened.items()}
        return lambda choice, rng: next(turns[choice.model or plan.models[0].label])(choice, rng)

    async def _loop(self, propose: Propose) -> None:
        last_news = last_refresh = time.monotonic()
        while self._has_work():
            self._start_calls(propose)
            quiet = time.monotonic() - last_news
            await self._wait(jobs.poll_delay(quiet) if self._ledger.pending else REFRESH_SECONDS)
            if refresh := time.monotonic() - last_refresh > REFRESH_SECONDS:
                last_refresh = time.monotonic()
            warnings, self._warnings = self._warnings, []
            if await sync_to_async(self._ledger.exchange)(self._collect(), warnings, refresh=refresh):
                last_news = time.monotonic()

    def _has_work(self) -> bool:
        ledger = self._ledger
        if ledger.run.state == RunState.CANCELLED:
            return False
        if self._failure or ledger.run.state not in ACTIVE:
            return bool(self._calls)  # they are paid for, so their answers are kept
        return bool(self._calls or ledger.pending) or ledger.proposed < ledger.budget

    def _start_calls(self, propose: Propose) -> None:
        ledger, concurrency = self._ledger, self._ledger.plan.concurrency
        if self._failure or ledger.run.state != RunState.RUNNING:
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
            self._call_ended.set()

    async def _wait(self, seconds: float) -> None:
        timer = asyncio.get_running_loop().call_later(seconds, self._call_ended.set)
        await self._call_ended.wait()
        timer.cancel()
        if any(call.done() for call in self._calls):
            await asyncio.wait(self._calls, timeout=GATHER_SECONDS)
        self._call_ended.clear()

    def _collect(self) -> list[Answer]:
        ended = [call for call in self._calls if call.done()]
        self._calls = [call for call in self._calls if not call.done()]
        for call in ended:
            self._failure = self._failure or call.exception()
        return [call.result() for call in ended if not call.exception()]

    def _warn(self, message: str) -> None:
        if time.monotonic() - self._warned_at > WARNING_SECONDS:
            self._warned_at = time.monotonic()
            self._warnings.append(message)
