"""What it costs to follow 1,000 running Famou experiments, and whether each is polled on time.

Each makes an iteration, with a new program on its leaderboard, every 75 s. A poll is due every 30 s, give or
take a tenth and a sweep. CPU is that of the whole stack, idle workers included, without the loopback Famou.
"""

import itertools
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from benchmarks.figures import Figure
from benchmarks.served_portal import served_portal
from benchmarks.watching import cpu_seconds
from tests.fakes.famou import Famou

CONFIG = "evolve_config: {max_iterations: 1000}"
EXPERIMENTS = 1000
ITERATION_SECONDS = 75
SETTLING_SECONDS, SECONDS = 10, 60


def measure(stack: str, scale: float) -> Iterator[Figure]:
    count = max(1, round(EXPERIMENTS * scale))
    with Famou() as cloud, served_portal(stack) as portal:
        fields = {"kind": "famou", "name": "Loopback", "address": cloud.url, "key": cloud.key}
        portal.api.post("/api/v1/connections/", json=fields).raise_for_status()
        going = [cloud.start_elsewhere(f"e{number}", CONFIG) for number in range(count)]
        with ThreadPoolExecutor(8) as pool:
            adopt = partial(portal.api.post, "/api/v1/famou/adopt/")
            for reply in pool.map(lambda experiment: adopt(json={"exp_id": experiment.id}), going):
                reply.raise_for_status()
        turns = enumerate(itertools.cycle(going), 1)

        def iterate_for(seconds: float) -> None:
            start, steps = time.time(), max(1, round(seconds * count / ITERATION_SECONDS))
            for step in range(1, steps + 1):
                number, experiment = next(turns)
                experiment.found(f"x = {number}\n", number)
                time.sleep(max(0, start + seconds * step / steps - time.time()))

        iterate_for(SETTLING_SECONDS)
        began, cpu_before = time.time(), cpu_seconds(portal)
        iterate_for(SECONDS)
        ended, cpu = time.time(), cpu_seconds(portal) - cpu_before
        recorded = sum(run["candidates"] for run in portal.rows("/api/v1/runs/?limit=1000"))

    polls = defaultdict(list)
    for call in cloud.made("GetExperiment"):
        polls[call.body["expId"]].append(call.at)
    if len(polls) != count or recorded < (SECONDS - 30) * count // ITERATION_SECONDS:
        raise RuntimeError(f"{len(polls)} experiments were polled, and {recorded} programs recorded.")
    gaps = [b - a for times in polls.values() for a, b in itertools.pairwise(times) if b > began]
    longest = max(*gaps, *(ended - times[-1] for times in polls.values()))
    yield Figure(f"Following {count:,} experiments, of a core", 100 * cpu / (ended - began), "%", target=25)
    yield Figure("Between two polls of one, median", statistics.median(gaps), "s")
    yield Figure("Between two polls of one, longest", longest, "s", target=45)
