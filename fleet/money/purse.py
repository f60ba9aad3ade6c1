"""What a search may send: within its caps, its team's budget, and its connections' limits on calls at once.

Before a call is sent, the most that it can cost is written down as a Hold. The real cost replaces that in
the transaction that stores the answer. A hold that outlives its lease stands for calls that were lost.
"""

import heapq
import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from django.db import transaction
from django.db.models import QuerySet, Sum
from django.utils import timezone

from fleet.endings import Ending
from fleet.models import Hold
from fleet.money import spending
from fleet.plan import Plan
from fleet.providers.base import Proposal, Request
from portal import leases
from portal.models import Connection, Lease, Team
from runs.models import Run, RunState
from runs.recorder import current

FIRST_ALLOWANCE = 8192  # tokens for a reply, where a cap needs a bound and the experiment sets none
LEAST_ALLOWANCE = 256
FRAMING_TOKENS = 64  # what a chat template adds around the messages


@dataclass
class Amount:
    dollars: float = 0
    tokens: float = 0

    def add(self, other: "Amount", times: int = 1) -> None:
        self.dollars += other.dollars * times
        self.tokens += other.tokens * times


@dataclass(frozen=True)
class Bound:
    """What is left under one cap, were no call in flight, and what calls in flight hold of it."""

    left: float
    held: float
    unit: str
    ending: Ending


def _most(request: Request, reply_tokens: int) -> Amount:
    """No tokenizer makes more than a token of a byte."""
    prompt = len(f"{request.system}{request.prompt}".encode(errors="replace")) + FRAMING_TOKENS
    return Amount(request.price.of(prompt, reply_tokens) if request.price else 0, prompt + reply_tokens)


class Purse:
    def __init__(self, run: Run, plan: Plan, lease: Lease) -> None:
        self._lease, self._run_id, self._team_id = lease, run.pk, run.team_id
        self._flying: dict[Request, Amount] = {}
        self._waiting: set[int] = set()
        self._has_holds = False
        self._longest_reply = 0
        self._allowance = FIRST_ALLOWANCE
        self.exhausted: Ending | None = None
        self.refresh(plan)

    def refresh(self, plan: Plan) -> None:
        self._plan = plan
        connections = Connection.objects.filter(pk__in=[model.connection or 0 for model in plan.models])
        self._limits = {each.pk: each.most_calls for each in connections if each.most_calls}
        self._prices = spending.prices_of(plan.models)
        self._budget = Team.objects.values_list("monthly_budget", flat=True).get(pk=self._team_id)
        self._is_capped = bool(plan.caps.max_cost or plan.caps.max_total_tokens or self._budget is not None)
        self.exhausted = None

    @property
    def is_watching(self) -> bool:
        return self._is_capped or bool(self._limits) or self._has_holds

    def admit(self, requests: Sequence[Request]) -> list[Request]:
        """Those that may be sent now. It needs the database only while `is_watching`."""
        for request in requests:
            request.price, request.max_tokens = self._prices[request.model], self._plan.max_tokens
        if not self.is_watching:
            self._flying |= {
                it: _most(it, it.max_tokens or self._allowance) for it in requests if it.model.connection
            }
            return list(requests)
        with transaction.atomic():
            leases.check(self._lease)
            if not self._has_holds:
                self._write_holds()  # of calls that were sent before there was a limit
            slots, bounds, admitted = self._free_slots(), self._bounds(), []
            self._waiting, taken = set(), Amount()
            for request in requests:
                if (connection := request.model.connection) is None:
                    admitted.append(request)
                elif slots.get(connection, 1) <= 0:
                    self._waiting.add(connection)
                elif self._afford(request, bounds, taken):
                    slots[connection] = slots.get(connection, math.inf) - 1
                    admitted.append(request)
            self._write_holds()
        return admitted

    def settle(self, answered: Sequence[tuple[Request, Proposal]], failed: Collection[Request] = ()) -> None:
        """Call it in the transaction that stores the answers."""
        unreported = Amount()
        for request, proposal in answered:
            if proposal.call is None:
                continue
            call, transcript = proposal.call
            if call.prompt_tokens is None or call.completion_tokens is None:
                unreported.add(_most(request, len(transcript.reply.encode(errors="replace"))))
            self._longest_reply = max(self._longest_reply, call.completion_tokens or 0)
            if self._longest_reply >= self._allowance:
                self._allowance *= 2
        for request in (*failed, *(request for request, _ in answered)):
            self._flying.pop(request, None)
        if unreported.tokens and self._is_capped:
            self._write_off(unreported)
        if self.is_watching:
            self._write_holds()
        spending.record(self._team_id, [proposal.call[0] for _, proposal in answered if proposal.call])

    def _afford(self, request: Request, bounds: list[Bound], taken: Amount) -> bool:
        """The last call before a cap goes alone, and its reply gets the tokens that are left."""
        wanted = self._plan.max_tokens or self._allowance
        prompt, whole = _most(request, 0), _most(request, wanted)
        least, allowed = min(wanted, max(LEAST_ALLOWANCE, self._longest_reply)), wanted
        for bound in bounds:
            fixed, most, mine = (getattr(amount, bound.unit) for amount in (prompt, whole, taken))
            if bound.unit == "dollars":
                spending.require_price(request.model, request.price)
            if most == 0 or most <= bound.left - bound.held - mine:
                continue
            if self._flying or bound.held + mine:
                return False
            allowed = min(allowed, int((bound.left - fixed) / (most - fixed) * wanted) if most > fixed else 0)
            if allowed < least:
                self.exhausted = bound.ending
                return False
        if bounds:
            request.max_tokens = allowed
        self._flying[request] = _most(request, allowed)
        taken.add(self._flying[request])
        return True

    def _bounds(self) -> list[Bound]:
        caps, bounds = self._plan.caps, []
        if caps.max_cost or caps.max_total_tokens:
            run = current(self._run_id)
            lost = _total(Hold.objects.filter(search=self._run_id, lease=None))
            flying = Amount()
            for amount in self._flying.values():
                flying.add(amount)
            if caps.max_cost:
                ending = _over("cost cap", f"the cap of ${caps.max_cost:,g}")
                bounds.append(
                    Bound(caps.max_cost - (run.cost or 0) - lost.dollars, flying.dollars, "dollars", ending)
                )
            if caps.max_total_tokens:
                used = (run.prompt_tokens or 0) + (run.completion_tokens or 0) + lost.tokens
                ending = _over("token cap", f"the cap of {caps.max_total_tokens:,} tokens")
                bounds.append(Bound(caps.max_total_tokens - used, flying.tokens, "tokens", ending))
        if self._budget is not None:
            month = spending.locked_month(self._team_id)
            holds = Hold.objects.filter(team=self._team_id)
            lost = _total(holds.filter(lease=None, month=month.month))
            left = self._budget - (month.cost or 0) - lost.dollars
            ending = _over("team budget", f"the team's budget of ${self._budget:,g} a month", RunState.PAUSED)
            bounds.append(Bound(left, _total(holds.exclude(lease=None)).dollars, "dollars", ending))
        return bounds

    def _free_slots(self) -> dict[int, float]:
        if not self._limits:
            return {}
        list(
            Connection.objects.select_for_update(no_key=True)
            .filter(pk__in=self._limits)
            .order_by("pk")
            .only("pk")
        )
        holds = Hold.objects.filter(connection__in=self._limits).exclude(lease=None)
        return {
            connection: _share(
                limit, [hold for hold in holds if hold.connection_id == connection], self._lease
            )
            for connection, limit in self._limits.items()
        }

    def _write_holds(self) -> None:
        calls = Counter(request.model.connection for request in self._flying)
        held = {hold.connection_id: hold for hold in Hold.objects.filter(lease=self._lease)}
        for connection in {*calls, *self._waiting, *held}:
            hold = held.get(connection) or self._new_hold(lease=self._lease, connection_id=connection)
            before, total = dict(vars(hold)), Amount()
            for request, amount in self._flying.items():
                total.add(amount, request.model.connection == connection)
            was_served = calls[connection] > hold.calls
            since = timezone.now() if was_served or not hold.waiting_since else hold.waiting_since
            hold.waiting_since = since if connection in self._waiting else None
            hold.calls, hold.dollars, hold.tokens = calls[connection], total.dollars, int(total.tokens)
            hold.month = spending.this_month()
            if not (hold.calls or hold.waiting_since):
                hold.delete()
            elif vars(hold) != before:
                hold.save()
        self._has_holds = bool(calls or self._waiting)

    def _write_off(self, amount: Amount) -> None:
        where = {"search": self._run_id, "lease": None, "month": spending.this_month()}
        hold = Hold.objects.filter(**where).first() or self._new_hold()
        hold.dollars, hold.tokens = hold.dollars + amount.dollars, hold.tokens + int(amount.tokens)
        hold.save()

    def _new_hold(self, **fields: object) -> Hold:
        return Hold(team_id=self._team_id, search_id=self._run_id, month=spending.this_month(), **fields)


def _share(limit: int, holds: list[Hold], lease: Lease) -> int:
    """This lease's part of the free slots. Each goes to who has fewest, then to who has waited longest."""
    turns = {hold.lease_id: (hold.calls, hold.waiting_since) for hold in holds}
    calls, since = turns.pop(lease.pk, (0, None))
    queue = sorted([(calls, since or timezone.now(), 1), *((n, at, 0) for n, at in turns.values() if at)])
    share = 0
    for _ in range(limit - sum(hold.calls for hold in holds)):
        calls, since, is_own = queue[0]
        heapq.heapreplace(queue, (calls + 1, since, is_own))
        share += is_own
    return share


def _total(holds: QuerySet[Hold]) -> Amount:
    sums = holds.aggregate(paid=Sum("dollars", default=0), used=Sum("tokens", default=0))
    return Amount(sums["paid"], sums["used"])


def _over(status: str, cap: str, state: RunState = RunState.COMPLETED) -> Ending:
    return Ending(status, f"Another call might pass {cap}.", state, is_over_budget=True)
