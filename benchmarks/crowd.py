"""Many searches at once on one portal, each with a viewer who polls its page as a browser does.

Each of 50 searches keeps 4 calls in flight to a model that takes 5 s. A failed request, or an error in the
log such as "database is locked", fails the case. The model and the viewers run on the same machine.
"""

import asyncio
import collections
import itertools
import random
import re
import statistics
import time
from collections.abc import Iterator

import aiohttp

from benchmarks import model
from benchmarks.figures import Figure
from benchmarks.served_portal import ServedPortal, serving
from benchmarks.stacks import installation
from benchmarks.task_folders import SINE_FIT
from benchmarks.watching import cpu_seconds

POLL_SECONDS = 1
SEARCHES, CONCURRENCY, LATENCY_SECONDS = 50, 4, 5
WINDOWS, WINDOW_SECONDS = 2, 20


class Viewers:
    def __init__(self) -> None:
        self.answers: collections.Counter[int | str] = collections.Counter()
        self.seconds: list[float] = []

    async def watch(self, browser: aiohttp.ClientSession, run_id: int) -> None:
        headers: dict[str, str] = {}
        await asyncio.sleep(random.Random(run_id).uniform(0, POLL_SECONDS))
        while True:
            began = time.monotonic()
            try:
                async with browser.get(f"/runs/{run_id}/", headers=headers, allow_redirects=False) as reply:
                    self.answers[reply.status] += 1
                    if revision := re.search(r'"X-Revision": "([^"]*)"', await reply.text()):
                        headers = {"HX-Request": "true", "X-Revision": revision[1]}
            except (aiohttp.ClientError, TimeoutError) as error:
                self.answers[type(error).__name__] += 1
            self.seconds.append(time.monotonic() - began)
            await asyncio.sleep(POLL_SECONDS)


def launch(portal: ServedPortal, url: str, count: int) -> list[int]:
    portal.command("run", SINE_FIT, "--model", "tuner", "--max-candidates", "1")
    [experiment] = portal.rows("/api/v1/experiments/")
    options = {"model": model.NAME, "base_url": url, "api_key": model.KEY, "concurrency": CONCURRENCY}
    options |= {"max_candidates": 100_000, "confirm": True}
    path = f"/api/v1/experiments/{experiment['id']}/launch/"
    return [portal.api.post(path, json=options).raise_for_status().json()["id"] for _ in range(count)]


async def observe(portal: ServedPortal, runs: list[int]) -> tuple[Viewers, list[list[int]]]:
    """The viewers' record, and each search's count of candidates at each window's edge."""

    def counts() -> list[int]:
        return [run["candidates"] for run in portal.rows("/api/v1/runs/?limit=1000") if run["id"] in runs]

    crowd, jar = Viewers(), aiohttp.CookieJar(unsafe=True)  # which only means: for an IP address too
    async with aiohttp.ClientSession(str(portal.api.base_url), cookie_jar=jar) as browser:
        (await browser.get(portal.command("sign-in")["url"])).raise_for_status()
        tasks = [asyncio.create_task(crowd.watch(browser, run)) for run in runs]
        edges = [await asyncio.to_thread(counts)]
        for _ in range(WINDOWS):
            await asyncio.sleep(WINDOW_SECONDS)
            edges.append(await asyncio.to_thread(counts))
        for task in tasks:
            task.cancel()
    return crowd, edges


def measure(stack: str, scale: float) -> Iterator[Figure]:
    count = max(1, round(SEARCHES * scale))
    with (
        model.loopback_model(LATENCY_SECONDS) as url,
        installation(stack) as installed,
        serving(installed) as portal,
    ):
        runs = launch(portal, url, count)
        began, before = time.monotonic(), cpu_seconds(portal)
        crowd, edges = asyncio.run(observe(portal, runs))
        seconds, cpu = time.monotonic() - began, cpu_seconds(portal) - before
        log = (installed.folder / "serve.log").read_text()
    if errors := [line for line in log.splitlines() if " ERROR " in line or "database is locked" in line]:
        raise RuntimeError("The portal logged errors:\n" + "\n".join(errors[:10]))
    if crowd.answers.keys() - {200, 204}:
        raise RuntimeError(f"Some polls failed: {dict(crowd.answers)}")
    gains = [b - a for before, after in itertools.pairwise(edges) for a, b in zip(before, after, strict=True)]
    cuts = statistics.quantiles(crowd.seconds, n=100)
    yield Figure(f"{count} searches, each with a viewer: candidates", sum(gains) / seconds, "/s", "more")
    yield Figure(f"The fewest that one made in {WINDOW_SECONDS} s", min(gains), "", "more", target=1)
    yield Figure("A viewer's poll, median", 1000 * cuts[49], "ms")
    yield Figure("A viewer's poll, p95", 1000 * cuts[94], "ms")
    yield Figure("The whole stack, of a core", 100 * cpu / seconds, "%")
