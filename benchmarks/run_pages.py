"""The time and size of each page and endpoint that explains or compares runs, on a large run.

python -m benchmarks.run_pages [--candidates 100000] [--all-records] [--browser] [--database-url URL]
"""

import argparse
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from benchmarks.large_run import Ascent, Search, build
from benchmarks.served_portal import OTHER_INSTALLATIONS, served_portal
from portal import boot

REPEATS = 9
OTHER_RUN = 10_000
PAGES = [
    "/",
    "/runs/run/",
    "/runs/{run}/candidates/?q=weight&ordering=-score",
    "/runs/{run}/",
    "/runs/{run}/?x=cost",
    "/runs/{run}/candidates/{middle}/",
    "/runs/{run}/lineage/",
    "/runs/{run}/lineage/?at={middle}",
    "/runs/{run}/analysis/",
    "/runs/{run}/metrics/?x=runtime",
    "/compare/?runs={run},{other}&x=calls",
]
ENDPOINTS = [
    *(f"/api/v1/runs/{{run}}/{name}/" for name in ("progress", "lineage", "yields", "failures", "metrics")),
    "/api/v1/compare/?runs={run},{other}",
]


def prepare(candidates: int, kind: type[Search]) -> dict[str, int]:
    from portal.models import Team
    from runs.analysis import summarising
    from runs.finding import index

    team = Team.objects.get()
    run, other = build(team, candidates, kind=kind), build(team, OTHER_RUN, seed=1)
    began = time.process_time()
    for each in (run, other):
        while summarising.step(each.pk):
            pass
    cost = (time.process_time() - began) / (candidates + OTHER_RUN)
    for each in (run, other):  # or a worker would, while pages are timed
        while index.shelve_next(each):
            pass
    records = run.candidates.filter(is_record=True).count()
    print(f"{candidates:,} candidates, {records:,} records. Summaries: {cost * 1e6:.0f} µs of CPU each.")
    return {"run": run.pk, "other": other.pk, "middle": candidates // 2}


def time_answers(paths: Sequence[str]) -> None:
    from django.db import connection
    from django.test import Client
    from django.test.utils import CaptureQueriesContext

    client = Client(headers={"Host": "localhost"})
    client.force_login(boot.prepare())
    print(f"{'Median of ' + str(REPEATS):48} {'wall ms':>8} {'CPU ms':>8} {'KB':>6} {'queries':>8}")
    for path in paths:
        with CaptureQueriesContext(connection) as queries:
            response = client.get(path)
        count, walls, cpus = len(queries), [], []
        if response.status_code != 200:
            raise RuntimeError(f"{path} answered {response.status_code}.")
        for _ in range(REPEATS):
            wall, cpu = time.perf_counter(), time.process_time()
            client.get(path)
            walls.append(time.perf_counter() - wall)
            cpus.append(time.process_time() - cpu)
        wall, cpu = (1000 * statistics.median(times) for times in (walls, cpus))
        print(f"{path:48} {wall:8.0f} {cpu:8.0f} {len(response.content) / 1000:6.0f} {count:8}")


def time_drawing(paths: Sequence[str], variables: dict[str, str]) -> None:
    """From asking for the page to the first frame after it has loaded, by when its chart is drawn."""
    from playwright.sync_api import sync_playwright

    painted = "new Promise((done) => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
    with served_portal(**variables) as portal, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(portal.command("sign-in")["url"])
        print(f"\n{'Drawn in Chromium, median of 3':48} {'wall ms':>8}")
        for path in paths:
            times = []
            for _ in range(3):
                page.goto(str(portal.api.base_url.join(path)))
                times.append(page.evaluate(painted))
            print(f"{path:48} {statistics.median(times):8.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=100_000)
    parser.add_argument("--all-records", action="store_true", help="let every candidate set a record")
    parser.add_argument("--browser", action="store_true", help="also time the pages in Chromium")
    parser.add_argument("--database-url", help="an empty PostgreSQL database, in place of SQLite")
    options = parser.parse_args()
    for name in OTHER_INSTALLATIONS:
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory(prefix="skerry-benchmark-") as scratch:
        variables = {"SKERRY_HOME": str(Path(scratch, "home"))}
        variables |= {"DATABASE_URL": options.database_url} if options.database_url else {}
        os.environ |= variables
        boot.prepare()
        names = prepare(options.candidates, Ascent if options.all_records else Search)
        time_answers([path.format(**names) for path in PAGES + ENDPOINTS])
        if options.browser:
            time_drawing([path.format(**names) for path in PAGES], variables)


if __name__ == "__main__":
    main()
