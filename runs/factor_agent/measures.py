"""Figures worked out from a trial's metrics."""

import statistics
from bisect import bisect_left, bisect_right

from runs.factor_agent.formats import Metrics


def sign(metrics: Metrics) -> int:
    return 1 if (metrics.ic_mean or 0) > 0 else -1


def in_direction(metrics: Metrics, value: float | None) -> float | None:
    return None if value is None else value * sign(metrics)


def score(metrics: Metrics | None) -> float | None:
    return in_direction(metrics, metrics.partial_ic_t) if metrics else None


def largest_correlation(metrics: Metrics) -> float | None:
    both = (metrics.nearest_correlation, metrics.nearest_known_correlation)
    return max((abs(value) for value in both if value is not None), default=None)


def monotonicity(metrics: Metrics) -> float | None:
    """Spearman's correlation between decile and return, in the factor's direction."""
    returns = [value for value in metrics.decile_returns if value is not None]
    if len(returns) < len(metrics.decile_returns) or len(set(returns)) < 2:
        return None
    ordered = sorted(returns)
    ranks = [(bisect_left(ordered, value) + bisect_right(ordered, value)) / 2 for value in returns]
    return sign(metrics) * statistics.correlation(range(len(ranks)), ranks)


def difference(value: float | None, other: float | None) -> float | None:
    return None if value is None or other is None else value - other
