"""Which model to ask for which kind of edit: Thompson sampling of the gain that a unit of cost buys."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from fleet.engine.programs import Attempt

MEMORY = 0.99  # what is left of an arm's record after each of its further results
# A call also spends a candidate and an evaluation, counted as this share of an average call's cost.
# So a free arm is favoured, but only while it still finds something.
OVERHEAD = 0.5

Arm = tuple[str, str]
"""A model's label and a kind of edit."""


@dataclass(slots=True)
class Odds:
    wins: float = 0
    losses: float = 0

    def add(self, reward: float) -> None:
        self.wins, self.losses = self.wins * MEMORY + reward, self.losses * MEMORY + 1 - reward

    def sample(self, rng: random.Random) -> float:
        return rng.betavariate(1 + self.wins, 1 + self.losses)


@dataclass(slots=True)
class Mean:
    value: float | None = None

    def add(self, amount: float | None) -> None:
        if amount is not None:
            self.value = amount if self.value is None else self.value + (amount - self.value) / 10


@dataclass(slots=True)
class Record:
    soundness: Odds
    """Of giving a new, valid program. It sets a failing arm apart even while nothing gains."""
    gain: Odds
    """Of giving an improvement."""
    cost: Mean
    tokens: Mean


class Bandit:
    def __init__(self, arms: Sequence[Arm]) -> None:
        self.records = {arm: Record(Odds(), Odds(), Mean(), Mean()) for arm in arms}

    def tell(self, attempt: Attempt, gain: float | None) -> None:
        """`gain` is from 0 to 1, and None where there was no new, valid program."""
        if record := self.records.get((attempt.model, attempt.edit)):
            record.soundness.add(gain is not None)
            record.gain.add(gain or 0)
            record.cost.add(attempt.cost)
            record.tokens.add(attempt.tokens)

    def choose(self, arms: Sequence[Arm], rng: random.Random) -> Arm:
        if len(arms) == 1:
            return arms[0]
        records = [self.records[arm] for arm in arms]
        worth = [
            record.soundness.sample(rng) * record.gain.sample(rng) / expense
            for record, expense in zip(records, _expenses(records), strict=True)
        ]
        return arms[worth.index(max(worth))]


def _expenses(records: list[Record]) -> list[float]:
    """In money if every arm that was tried has a price, or else in tokens. An untried arm is average."""
    is_priced = all(record.cost.value is not None for record in records if record.tokens.value is not None)
    amounts = [(record.cost if is_priced else record.tokens).value for record in records]
    known = [amount for amount in amounts if amount is not None]
    mean = sum(known) / len(known) if any(known) else 1
    return [OVERHEAD + (1 if amount is None else amount / mean) for amount in amounts]
