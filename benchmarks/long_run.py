"""Whether one search of 100,000 candidates slows down or grows, with a model that answers at once.

Memory is what the processes have allocated, and not the files that they map. It is compared with the third
tenth of the run, by when the caches have filled.
"""

import statistics
from collections.abc import Iterator

from benchmarks.engines import run_skerry
from benchmarks.figures import Figure
from benchmarks.served_portal import served_portal
from benchmarks.task_folders import SINE_FIT


def measure(stack: str, scale: float) -> Iterator[Figure]:
    count = round(100_000 * scale)
    with served_portal(stack) as portal:
        search = run_skerry(portal, SINE_FIT, count)
    tenth = len(search.moments) // 10

    def allocated(place: int) -> float:
        began, ended = search.moments[place * tenth], search.moments[(place + 1) * tenth - 1]
        return statistics.median(size for at, size in search.usage.allocated.items() if began <= at <= ended)

    yield Figure(f"Instant model, {count:,} candidates", search.rate(), "/s", "more")
    yield Figure("CPU for each", search.cpu_ms, "ms", target=8)
    slowdown = search.rate(0, tenth) / search.rate(-tenth)
    yield Figure("Time for the last tenth, over the first", slowdown, "x", target=1.2)
    yield Figure("Memory allocated in the last tenth", allocated(9), "MB")
    yield Figure("Its growth since the third", 100 * (allocated(9) / allocated(2) - 1), "%", target=5)
