"""How many candidates a second each engine gets through when the model answers at once.

Both improve the same program, scored by the same evaluator, one after the other. Rates and CPU time run from
the first candidate to the last. Each search is the first of a portal that has just started. The short one is
the median of three.
"""

import statistics
from collections.abc import Iterator
from functools import cache

import psutil

from benchmarks.engines import Measurement, run_openevolve, run_skerry
from benchmarks.figures import Figure
from benchmarks.processes import tree_cpu
from benchmarks.served_portal import serving
from benchmarks.stacks import installation
from benchmarks.task_folders import SINE_FIT, long_fit

SHORT = 200


@cache
def _peer(candidates: int) -> tuple[Measurement, float, Measurement]:
    short = statistics.median(run_openevolve(SINE_FIT, SHORT).rate() for _ in range(3))
    with long_fit() as task:
        return run_openevolve(SINE_FIT, candidates), short, run_openevolve(task, candidates)


def _rate(label: str, ours: float, theirs: float, times: float) -> Figure:
    return Figure(
        label, ours, "/s", "more", peer="OpenEvolve", peer_value=theirs, target_ratio=times, is_charted=True
    )


def _cpu(label: str, ours: float, theirs: float, unit: str = "ms", target: float | None = None) -> Figure:
    return Figure(label, ours, unit, target=target, peer="OpenEvolve", peer_value=theirs)


def measure(stack: str, scale: float) -> Iterator[Figure]:
    count = round(2000 * scale)
    plain_peer, short_peer, long_peer = _peer(count)
    with installation(stack) as installed, long_fit() as long_task:
        searches, starts = [], []
        for task, candidates in [*[(SINE_FIT, SHORT)] * 3, (SINE_FIT, count), (long_task, count)]:
            earlier = sum(tree_cpu(psutil.Process(pid)) for pid in installed.server_pids)
            with serving(installed) as portal:
                searches.append(search := run_skerry(portal, task, candidates))
            starts.append(search.startup_cpu_seconds - earlier)
    *short, plain, long = searches
    yield _rate(f"Instant model, {count:,} candidates", plain.rate(), plain_peer.rate(), 10)
    yield _cpu("CPU for each", plain.cpu_ms, plain_peer.cpu_ms, target=8)
    yield _cpu("CPU to start", starts[-2], plain_peer.startup_cpu_seconds, unit="s")
    yield _rate(
        f"Instant model, {SHORT} candidates", statistics.median(it.rate() for it in short), short_peer, 1.5
    )
    yield _rate("NumPy, SciPy and 1,000 lines", long.rate(), long_peer.rate(), 5)
    yield _cpu("CPU for each, with 1,000 lines", long.cpu_ms, long_peer.cpu_ms)
