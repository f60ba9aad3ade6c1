"""What a winner's repeats say about it. Plain arithmetic: docs/winners.md gives the rules in words."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

TOLERANCE = 1e-6
OUTLIER_DEVIATIONS = 3
RIVAL_DEVIATIONS = 2
MEDIAN_ERROR = 1.25  # a median's standard error, as a multiple of a mean's
FEWEST_FOR_A_SPREAD = 3


@dataclass(frozen=True)
class Sample:
    number: int
    score: float
    repeats: Sequence[float | None]
    """None for one that was not valid."""

    @property
    def valid(self) -> list[float]:
        return [score for score in self.repeats if score is not None]

    @property
    def is_exact(self) -> bool:
        return all(it is not None and math.isclose(it, self.score, rel_tol=TOLERANCE) for it in self.repeats)

    @property
    def fails(self) -> bool:
        return 2 * len(self.valid) < len(self.repeats)

    @property
    def typical(self) -> float:
        return statistics.median(self.valid) if self.valid and not self.fails else -math.inf

    @property
    def spread(self) -> float:
        # Halved, since the spread of two very large scores may not be a float.
        return 2 * statistics.stdev(it / 2 for it in self.valid) if len(self.valid) > 1 else 0.0

    @property
    def falls_short(self) -> bool:
        return self.typical < self.score and not math.isclose(self.typical, self.score, rel_tol=TOLERANCE)

    @property
    def is_outlier(self) -> bool:
        count = len(self.valid)
        if count < FEWEST_FOR_A_SPREAD or not self.falls_short:
            return False
        return self.score - self.typical > OUTLIER_DEVIATIONS * self.spread * math.sqrt(1 + 1 / count)

    def beats(self, other: "Sample") -> bool:
        """By the steadier one's noise, so that a wild candidate cannot hide behind its own."""
        error = MEDIAN_ERROR * min(self.spread, other.spread) * math.sqrt(2 / len(other.repeats))
        return self.typical - other.typical > RIVAL_DEVIATIONS * error + TOLERANCE * abs(other.typical)


@dataclass(frozen=True)
class Field:
    best: Sample
    control: Sample | None
    """Scored at about the same time, and not chosen for its score, so it shows if conditions changed."""
    runners_up: Sequence[Sample]
    earlier: Sequence[Sample]
    """Earlier bests that have been repeated."""


@dataclass(frozen=True)
class Verdict:
    """With neither field, the best stands."""

    repeat: Sequence[int] = ()
    """First evaluate these candidates again, each as often as it is listed."""
    objection: str = ""


def judge(field: Field, *, most: int, is_final: bool) -> Verdict:
    def lacking(*samples: Sample) -> list[int]:
        # One match may be chance where scores are coarse, so the last word takes two.
        enough = min(most, 2 if is_final else 1)
        return [it.number for it in samples for _ in range(len(it.repeats), enough if it.is_exact else most)]

    best, control = field.best, field.control
    if wanted := lacking(best):
        return Verdict(wanted)
    if not (best.repeats and best.falls_short and control):  # the last one standing is never flagged
        return Verdict()

    has_drifted = False
    if best.fails or best.is_outlier:
        if wanted := lacking(control):
            return Verdict(wanted)
        if best.fails:
            failures = (
                f"{len(best.repeats) - len(best.valid)} of its {len(best.repeats)} repeats were invalid."
            )
            return Verdict(objection=failures if best.valid or control.valid else "")
        has_drifted = control.is_outlier
        if not has_drifted:
            return Verdict(objection=f"{_shortfall(best)}, further off than its noise explains.")

    runners_up = [it for it in field.runners_up if is_final and it.score > best.typical]
    if wanted := lacking(*runners_up):
        return Verdict(wanted)
    rivals = runners_up if has_drifted else [*runners_up, *field.earlier]
    if better := max((it for it in rivals if it.beats(best)), key=lambda it: it.typical, default=None):
        return Verdict(objection=f"{_shortfall(best)}, and #{better.number} repeats at {better.typical:.8g}.")
    return Verdict()


def _shortfall(sample: Sample) -> str:
    return f"It scored {sample.score:.8g} but repeats at {sample.typical:.8g}"
