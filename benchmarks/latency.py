"""How well each engine keeps a slow model busy: log-normal latency with a median of 1 s.

The ideal is an engine that takes no time, given the very same delays. Both rates leave out as many candidates
as there are calls in flight at each end, where no engine can be at full stretch.
"""

import heapq
from collections.abc import Iterator
from functools import cache

from benchmarks.engines import Measurement, run_openevolve, run_skerry
from benchmarks.figures import Figure
from benchmarks.served_portal import served_portal
from benchmarks.task_folders import SINE_FIT
from tests.fakes.model_server import log_normal_delays


def _percent_of_ideal(search: Measurement, candidates: int, in_flight: int) -> float:
    delay, free_at, ends = log_normal_delays(1), [0.0] * in_flight, []
    for _ in range(candidates):
        ends.append(free_at[0] + delay())
        heapq.heapreplace(free_at, ends[-1])
    ideal = Measurement(sorted(ends), search.usage)
    return 100 * search.rate(in_flight, -in_flight) / ideal.rate(in_flight, -in_flight)


@cache
def _peer(candidates: int) -> Measurement:
    return run_openevolve(SINE_FIT, candidates, latency=1, in_flight=64)


def measure(stack: str, scale: float) -> Iterator[Figure]:
    count = round(2000 * scale)
    peer = _peer(count)
    with served_portal(stack) as portal:
        few = run_skerry(portal, SINE_FIT, count, latency=1, in_flight=64)
        many = run_skerry(portal, SINE_FIT, 2 * count, latency=1, in_flight=256)
    ours, theirs = (_percent_of_ideal(search, count, 64) for search in (few, peer))
    yield Figure(
        "64 calls in flight, of the ideal rate", ours, "%", "more", 95, "OpenEvolve", theirs, is_charted=True
    )
    ours, theirs = (max(search.usage.memory.values()) for search in (few, peer))
    yield Figure(
        "Peak memory, 64 calls in flight", ours, "MB", "less", 600, "OpenEvolve", theirs, is_charted=True
    )
    yield Figure(
        "256 calls in flight, of the ideal rate", _percent_of_ideal(many, 2 * count, 256), "%", "more", 90
    )
