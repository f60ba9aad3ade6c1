"""Which of a search's models can be asked just now. One that fails rests while the others go on."""

import time
from collections import Counter
from collections.abc import Collection

from fleet.plan import Plan
from fleet.providers.base import Proposal
from portal.errors import BackendError, SkerryError

MOST_UNUSABLE_IN_A_ROW = 20
FIRST_REST_SECONDS = 60
LONGEST_REST_SECONDS = 3600


class Roster:
    def __init__(self, plan: Plan) -> None:
        # The tuner must not quietly take the place of the models that were asked for.
        self._needed = {label for label in plan.labels if not plan.is_free(label)} or set(plan.labels)
        self._unusable_in_a_row = Counter[str]()
        self._failures_in_a_row = Counter[str]()
        self._rests_until: dict[str, float] = {}

    def resting(self, struggling: Collection[str] = ()) -> set[str]:
        """With those whose calls are being retried, as long as another model is left."""
        resting = {label for label, until in self._rests_until.items() if until > time.monotonic()}
        return resting | set(struggling) if self._needed - resting - set(struggling) else resting

    def answered(self, label: str, proposal: Proposal) -> SkerryError | None:
        if proposal.files is not None:
            self._unusable_in_a_row[label] = self._failures_in_a_row[label] = 0
            return None
        self._unusable_in_a_row[label] += 1
        if self._unusable_in_a_row[label] < MOST_UNUSABLE_IN_A_ROW:
            return None
        return BackendError(
            f"{MOST_UNUSABLE_IN_A_ROW} replies in a row were not usable. The last: {proposal.problem}"
        )

    def rest(self, label: str) -> float | None:
        """For how many seconds, 0 if it rests already, or None if the search cannot do without it."""
        if label in self.resting():
            return 0
        if not self._needed - self.resting() - {label}:
            return None
        seconds = min(LONGEST_REST_SECONDS, FIRST_REST_SECONDS << min(10, self._failures_in_a_row[label]))
        self._failures_in_a_row[label] += 1
        self._rests_until[label] = time.monotonic() + seconds
        return seconds
