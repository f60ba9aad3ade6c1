"""Divides one evaluation slot's time evenly between the teams that want it.

Each slot is fair by itself, so all of them are, with no state to share between machines.
"""

from collections.abc import Sequence

TeamId = int | None

LEAD_SECONDS = 0.5  # changing evaluators costs a batch, and may cost a cold start


class Shares:
    """Start-time fair queueing: the team that has had least goes next, and idleness earns no credit."""

    def __init__(self) -> None:
        self._used: dict[TeamId, float] = {}
        self._floor = 0.0
        self._current: TeamId = None
        self._is_contested = False

    def choose(self, waiting: Sequence[TeamId]) -> TeamId:
        """Of equals, the first in `waiting` wins."""
        for team in waiting:
            self._used[team] = max(self._used.get(team, 0.0), self._floor)
        neediest = min(waiting, key=self._used.__getitem__)
        self._floor = self._used[neediest]
        if self._current not in waiting or self._used[self._current] > self._floor + LEAD_SECONDS:
            self._current = neediest
        self._is_contested = len(waiting) > 1
        return self._current

    def charge(self, seconds: float) -> None:
        """To the team last chosen. Time that no other team wanted is free."""
        if self._is_contested:
            self._used[self._current] += seconds
