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

from fleet import jobs, serving
from fleet.ledger import Answer, Ledger
from fleet.plan import Model
from fleet.providers.base import Proposal, Propose, Request, providers
from fleet.roster import Roster
from portal import leaving
from portal.errors import BackendError, SkerryError
from portal.leases import LeaseLostError
from portal.models import Lease
from portal.services.connections import Credentials
from runs.models import ACTIVE, RunState

logger = logging.getLogger(__name__)

REFRESH_SECONDS = 0.5  # how soon a quiet search notices that it was paused or cancelled
GATHER_SECONDS = 0.02  # answers that arrive this close together share a transaction
WARNING_SECONDS = 30  # retries come in storms, and one line tells of each
CONNECTION_SECONDS = 2  # how soon a new key, price, limit or team budget applies
ADMIT_SECONDS = 0.1  # how often a search that waits for others' calls to end looks again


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
        await sync_to_async(ledger.clock)()


def _explained(error: BaseException) -> SkerryError:
    if isinstance(error, SkerryError):
        return error
    # The run fails, because a restart would meet the same bug again and pay for model calls each time.
    logger.error("A search met an unexpected error", exc_info=error)
    return BackendError(f"Skerry met an unexpected {type(error).__name__}. The worker's log has the details.")


class Driver:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._roster = Roster(ledger.plan)
        self._turns = {
            label: itertools.cycle([model for model in ledger.plan.models if model.label == label])
            for label in ledger.plan.labels
        }
        self._proposers: dict[Model, Propose] = {}
        self._ready: list[Request] = []
        """Those that wait for money or for a place on their connection."""
        self._prepared_for = (0, 0)
        self._calls: dict[asyncio.Task[Proposal], Request] = {}
        self._retrying: set[asyncio.Task[Any] | None] = set()
        self._call_ended = asyncio.Event()
        self._credentials: list[Credentials | None] = []
        self._is_outdated = False
        self._warnings: list[str] = []
        self._warned_at = self._admitted_at = -float("inf")
        self._checked_at = time.monotonic()

    async def run(self) -> None:
        async with AsyncExitStack() as stack:
            plan = self._ledger.plan
            self._credentials = await sync_to_async(self._current_credentials)()
            for model, credentials in zip(plan.models, self._credentials, strict=True):
                opening = providers[model.provider].open(plan, model, credentials, self._before_retry)
                self._proposers[model] = await stack.enter_async_context(opening)
            await sync_to_async(self._ledger.begin)()
            try:
                await self._loop()
            finally:
                for call in self._calls:
                    call.cancel()
                await asyncio.gather(*self._calls, return_exceptions=True)

    def _current_credentials(self) -> list[Credentials | None]:
        return [
            serving.credentials_of(model) if providers.named(model.provider).connection_kind else None
            for model in self._ledger.plan.models
        ]

    async def _loop(self) -> None:
        ledger = self._ledger
        last_news = last_refresh = time.monotonic()
        # Calls in flight are paid for, so their answers are kept even once the run is paused or has failed.
        while self._calls or self._may_go_on():
            failure = await self._start_calls()
            if is_over := bool(ledger.ending) and not (self._calls or ledger.pending):
                await sync_to_async(ledger.end)()
                if not self._may_go_on():
                    return
            quiet = time.monotonic() - last_news
            is_expecting = ledger.pending or self._ready or is_over
            await self._wait(jobs.poll_delay(quiet) if is_expecting else REFRESH_SECONDS)
            answers, failed, errors = self._collect()
            warnings, self._warnings = self._warnings, []
            if await sync_to_async(ledger.exchange)(answers, warnings, failed):
                last_news, self._admitted_at = time.monotonic(), -float("inf")
            if failure or errors or time.monotonic() - last_refresh > REFRESH_SECONDS:
                last_refresh = time.monotonic()
                await sync_to_async(self._refresh)(failure or next(iter(errors), None))

    def _may_go_on(self) -> bool:
        return self._ledger.run.state in ACTIVE and not (self._is_outdated or leaving.is_announced())

    def _refresh(self, failure: SkerryError | None) -> None:
        """A withdrawn address or a deleted connection fails the run. A new key is left to the next driver."""
        self._ledger.refresh()
        if time.monotonic() - self._checked_at > CONNECTION_SECONDS:
            self._checked_at = time.monotonic()
            self._ledger.purse.refresh(self._ledger.plan)
            try:
                self._is_outdated |= self._current_credentials() != self._credentials
            except SkerryError as error:
                failure = error
        if failure and self._may_go_on():
            self._ledger.fail(failure)

    async def _start_calls(self) -> SkerryError | None:
        purse, was_waiting = self._ledger.purse, bool(self._ready)
        self._prepare()
        if not self._may_go_on():
            for call in self._calls:
                if call in self._retrying:
                    call.cancel()
        is_too_soon = was_waiting and self._ready and time.monotonic() - self._admitted_at < ADMIT_SECONDS
        if is_too_soon or not (self._ready or was_waiting):
            return None
        self._admitted_at = time.monotonic()
        try:
            admitted = (
                await sync_to_async(purse.admit)(self._ready)
                if purse.is_watching
                else purse.admit(self._ready)
            )
        except SkerryError as error:
            return error
        self._ready = [request for request in self._ready if request not in admitted]
        self._calls |= {asyncio.create_task(self._ask(request)): request for request in admitted}
        return None

    def _prepare(self) -> None:
        ledger, plan = self._ledger, self._ledger.plan
        if self._is_outdated or ledger.run.state != RunState.RUNNING or ledger.ending:
            self._ready = []
            return
        # An answer that only waits for a slot holds back a call, which would be made on a stale parent.
        # At concurrency 1 nothing overlaps, which is what lets a seed reproduce a run.
        waiting = max(0, len(ledger.pending) - min(plan.concurrency - 1, ledger.busy_slots))
        room = min(plan.concurrency - waiting, ledger.budget - ledger.proposed)
        if self._prepared_for != (steering := (ledger.run.steered, ledger.run.flagged_count)):
            self._prepared_for, self._ready = steering, []
        for index in range(ledger.proposed + len(self._calls) + len(self._ready), ledger.proposed + room):
            rng = random.Random(f"{plan.random_seed} {index}")
            struggling = [self._calls[call].model.label for call in self._retrying if call in self._calls]
            choice = ledger.population.choose(index, rng, self._roster.resting(struggling))
            request = Request(choice, next(self._turns[choice.model]), rng)
            if request.model.connection:
                request.system, request.prompt = plan.system_message, ledger.strategy.prompt(choice)
            self._ready.append(request)

    async def _ask(self, request: Request) -> Proposal:
        try:
            return await self._proposers[request.model](request)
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

    def _collect(self) -> tuple[list[Answer], list[Request], list[SkerryError]]:
        """The answers, the requests that got none, and the errors that end the search."""
        answers, failed, errors = [], [], []
        for call in [call for call in self._calls if call.done()]:
            request = self._calls.pop(call)
            if call.cancelled():
                failed.append(request)
                continue
            if raised := call.exception():
                failed.append(request)
                error: SkerryError | None = _explained(raised)
            else:
                answers.append(Answer(request, call.result()))
                error = self._roster.answered(request.model.label, call.result())
            if error is None:
                continue
            if (seconds := self._roster.rest(request.model.label)) is None:
                errors.append(error)
            elif seconds:
                self._warnings.append(
                    f"{request.model.label} rests for {seconds:,} s while the others go on. {error}"
                )
        return answers, failed, errors

    def _before_retry(self, message: str) -> None:
        self._retrying.add(asyncio.current_task())
        if time.monotonic() - self._warned_at > WARNING_SECONDS:
            self._warned_at = time.monotonic()
            self._warnings.append(message)
