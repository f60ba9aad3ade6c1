"""Many searches at once on one portal, each with a viewer who polls its page as a browser does.

Exits with 1 if a search stands still for a whole window, if a request fails, or if the portal logs an error
such as "database is locked". The model and the viewers run on the same machine.
"""

import asyncio
import collections
import itertools
import random
import re
import statistics
import sys
import time
from pathlib import Path

import aiohttp
import click
import psutil

from benchmarks import model
from benchmarks.processes import tree_cpu
from benchmarks.served_portal import ServedPortal, served_portal

TASK = Path(__file__).resolve().parent / "tasks" / "sine_fit"
POLL_SECONDS = 1
WINDOW_SECONDS = 20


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


def cpu_by_program(portal: ServedPortal) -> dict[str, float]:
    return {program.name(): tree_cpu(program) for program in psutil.Process(portal.pid).children()}


def launch(portal: ServedPortal, url: str, count: int, concurrency: int) -> list[int]:
    portal.command("run", TASK, "--model", "tuner", "--max-candidates", "1")
    [experiment] = portal.rows("/api/v1/experiments/")
    options = {"model": model.NAME, "base_url": url, "api_key": model.KEY, "concurrency": concurrency}
    options |= {"max_candidates": 100_000, "confirm": True}
    path = f"/api/v1/experiments/{experiment['id']}/launch/"
    return [portal.api.post(path, json=options).raise_for_status().json()["id"] for _ in range(count)]


async def observe(
    portal: ServedPortal, runs: list[int], viewers: int, windows: int
) -> tuple[Viewers, list[list[int]]]:
    """The viewers' record, and each search's count of candidates at each window's edge."""

    def counts() -> list[int]:
        return [run["candidates"] for run in portal.rows("/api/v1/runs/?limit=1000") if run["id"] in runs]

    crowd, jar = Viewers(), aiohttp.CookieJar(unsafe=True)  # which only means: for an IP address too
    async with aiohttp.ClientSession(str(portal.api.base_url), cookie_jar=jar) as browser:
        (await browser.get(portal.command("sign-in")["url"])).raise_for_status()
        watched = itertools.islice(itertools.cycle(runs), viewers)
        tasks = [asyncio.create_task(crowd.watch(browser, run)) for run in watched]
        edges = [await asyncio.to_thread(counts)]
        for _ in range(windows):
            await asyncio.sleep(WINDOW_SECONDS)
            edges.append(await asyncio.to_thread(counts))
        for task in tasks:
            task.cancel()
    return crowd, edges


@click.command(help=__doc__)
@click.option("--searches", type=click.IntRange(1), default=50, show_default=True)
@click.option("--viewers", type=click.IntRange(1), default=50, show_default=True)
@click.option("--concurrency", default=4, show_default=True, help="Each search's model calls at once.")
@click.option("--latency", default=5.0, show_default=True, help="The model's median, in seconds.")
@click.option("--windows", type=click.IntRange(1), default=6, show_default=True, help="Of 20 s each.")
def main(searches: int, viewers: int, concurrency: int, latency: float, windows: int) -> None:
    with model.loopback_model(latency) as url, served_portal() as portal:
        runs = launch(portal, url, searches, concurrency)
        began, before = time.monotonic(), cpu_by_program(portal)
        crowd, edges = asyncio.run(observe(portal, runs, viewers, windows))
        seconds, cpu = time.monotonic() - began, cpu_by_program(portal)
        cores = {name: round((cpu[name] - before[name]) / seconds, 2) for name in cpu}
        log = Path(portal.environment["SKERRY_HOME"]).with_name("serve.log").read_text()
    gains = [b - a for before, after in itertools.pairwise(edges) for a, b in zip(before, after, strict=True)]
    each = sorted(b - a for a, b in zip(edges[0], edges[-1], strict=True))
    cuts = statistics.quantiles(crowd.seconds, n=100)
    errors = [line for line in log.splitlines() if " ERROR " in line or "database is locked" in line]
    click.echo(
        f"{searches} searches made {sum(each):,} candidates in {seconds:.0f} s, "
        f"from {each[0]} to {each[-1]} each.\n"
        f"The least that one made in a window: {min(gains)}.\n"
        f"{viewers} viewers' answers: {dict(crowd.answers)}, in {cuts[49] * 1000:.0f} ms at the median "
        f"and {cuts[98] * 1000:.0f} ms at the 99th percentile.\n"
        f"Cores used: {cores}.\nErrors in its log: {len(errors)}."
    )
    click.echo("\n".join(errors[:10]))
    sys.exit(bool(errors or not min(gains) or crowd.answers.keys() - {200, 204}))


if __name__ == "__main__":
    main()
