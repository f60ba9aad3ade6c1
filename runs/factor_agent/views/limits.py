"""The limits that each round's trials really faced: a resume can change them, and the threshold rises."""

from bisect import bisect_right

from django.db.models import Case, FloatField, Value, When
from pydantic import BaseModel

from runs.factor_agent import formats
from runs.factor_agent.models import Campaign


class AdmissionLimits(BaseModel):
    threshold: float | None
    threshold_source: str | None
    """admission, refusals (quoted to two decimals), carried_over, or off."""
    max_correlation: float | None
    min_coverage: float | None
    min_monotonicity: float | None
    min_ic: float | None


class LimitsByRound:
    def __init__(self, campaign: Campaign) -> None:
        self._campaign = campaign
        self._openings = {
            number: formats.Opening.model_validate(event)
            for number, event in campaign.openings.values_list("number", "event")
        }
        quoted = campaign.rounds_written.exclude(quoted_threshold=None).values_list(
            "number", "quoted_threshold"
        )
        self._thresholds = {number: (threshold, "refusals") for number, threshold in quoted}
        self._opening_of: dict[int, int] = {}
        attempts = campaign.attempts.order_by("round", "opening").values_list("round", "opening", "threshold")
        for number, opening, threshold in attempts:
            self._opening_of[number] = opening
            if threshold is not None:
                self._thresholds[number] = (threshold, "admission")
        self._measured = sorted(self._thresholds)
        self._known: dict[int, AdmissionLimits] = {}

    def __getitem__(self, number: int) -> AdmissionLimits:
        if number not in self._known:
            self._known[number] = self._limits(number, self._openings.get(self._opening_of.get(number, 0)))
        return self._known[number]

    @property
    def latest(self) -> AdmissionLimits:
        """The last written round's threshold, with the last opening's other limits."""
        return self._limits(self._campaign.rounds, self._campaign.pulse.opening)

    def correlation_limit(self) -> Case:
        """The limit that a trial faced, for a query."""
        faced = {number: opening.max_correlation for number, opening in self._openings.items()}
        quoted = self._campaign.quoted_correlation_limit
        changes: list[tuple[int, float | None]] = []
        for number in sorted({0, *self._opening_of, *(number + 1 for number in self._opening_of)}):
            limit = faced.get(self._opening_of.get(number, 0), quoted)
            if not changes or limit != changes[-1][1]:
                changes.append((number, limit))
        whens = (When(round__gte=number, then=Value(limit)) for number, limit in reversed(changes))
        return Case(*whens, output_field=FloatField())

    def _limits(self, number: int, opening: formats.Opening | None) -> AdmissionLimits:
        threshold, source = self._thresholds.get(number, (None, None))
        if source is None and opening and opening.t_threshold is None:
            source = "off"
        elif source is None and (earlier := bisect_right(self._measured, number)):
            threshold, source = self._thresholds[self._measured[earlier - 1]][0], "carried_over"
        return AdmissionLimits(
            threshold=threshold,
            threshold_source=source,
            max_correlation=opening.max_correlation if opening else self._campaign.quoted_correlation_limit,
            min_coverage=opening.min_coverage if opening else None,
            min_monotonicity=opening.min_monotonicity if opening else None,
            min_ic=opening.min_ic if opening else None,
        )
