"""How quickly a large factor-agent run is imported, followed and shown.

A served portal follows a root folder with a synthetic run of 100,000 trials, and another with one of 50.
The peer of the import is `json.loads` on every line of the ledger and the events. CPU is that of all the
portal's processes. Use an otherwise idle Linux machine with 2 GB of free disk.
"""

import json
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

import click
import psutil
from rich.console import Console
from rich.table import Table

from benchmarks.processes import tree_cpu
from benchmarks.served_portal import ServedPortal, served_portal
from tests.factor_agent.synthetic.campaign import write_run

PAGES = [
    *("", "?sort=room", "trials/", "trials/?page=1000", "trials/?q=decaylinear", "trials/?q=nowhere"),
    *("trials/?kind=weak&ordering=-score", "trials/T1-01/", "rounds/", "family/", "llm/", "llm/2/"),
    "memory/",
    *("setup/", "factors/selection/", "factors/refusals/", "overview/", "candidates/"),
]
APPENDS = 3
SETTLING_SECONDS = 4  # a file that was just written is looked at once more


def seconds_until(holds: Callable[[], object], every: float) -> float:
    began = time.perf_counter()
    while not holds():
        time.sleep(every)
    return time.perf_counter() - began


def parse_only(folder: Path) -> tuple[float, float]:
    began, cpu = time.perf_counter(), time.process_time()
    for name in ("ledger.jsonl", "events.jsonl"):
        with (folder / name).open("rb") as lines:
            for line in lines:
                json.loads(line)
    return time.perf_counter() - began, time.process_time() - cpu


def follow(portal: ServedPortal, folder: Path) -> tuple[int, float, float]:
    """The run's id, and the seconds and CPU seconds until it has been read."""
    cpu = tree_cpu(psutil.Process(portal.pid))
    root = portal.api.post("/api/v1/imports/roots/", json={"path": str(folder)}).raise_for_status().json()
    sources = f"/api/v1/imports/{root['id']}/sources/"
    seconds = seconds_until(lambda: any(source["read_at"] for source in portal.rows(sources)), 0.5)
    return next(portal.rows(sources))["run"], seconds, tree_cpu(psutil.Process(portal.pid)) - cpu


def peak_megabytes(portal: ServedPortal) -> float:
    """The most that any one process has had resident."""
    statuses = [
        Path(f"/proc/{each.pid}/status") for each in psutil.Process(portal.pid).children(recursive=True)
    ]
    return (
        max(int(kb) for status in statuses for kb in re.findall(r"VmHWM:\s*(\d+)", status.read_text())) / 1024
    )


def append_call(folder: Path, round_number: int) -> str:
    """Returns a text that the round's page shows once the event is in."""
    model = f"model-{time.time_ns()}"
    call = {"call": 10**6, "round": round_number, "role": "planner", "model": model}
    with (folder / "events.jsonl").open("a") as events:
        print(
            json.dumps({"schema": 1, "type": "call_start", "time": datetime.now(UTC).isoformat(), **call}),
            file=events,
        )
    return model


def cpu_while(portal: ServedPortal, act: Callable[[], object]) -> float:
    samples = []
    time.sleep(SETTLING_SECONDS)
    for _ in range(APPENDS):
        before = tree_cpu(psutil.Process(portal.pid))
        act()
        time.sleep(SETTLING_SECONDS)
        samples.append(tree_cpu(psutil.Process(portal.pid)) - before)
    return statistics.median(samples)


def one_event(portal: ServedPortal, run: int, folder: Path) -> tuple[float, float]:
    """CPU seconds, idling included, and the longest wait until a page that is fetched shows it."""
    number = portal.get(f"/api/v1/factor-agent/runs/{run}/version/")["rounds"]

    def shown() -> float:
        text = append_call(folder, number)
        return seconds_until(lambda: text in portal.api.get(f"/runs/{run}/rounds/?round={number}").text, 0.1)

    cpu = cpu_while(portal, lambda: append_call(folder, number))
    return cpu, max(shown() for _ in range(APPENDS))


def page_seconds(portal: ServedPortal, address: str) -> float:
    return statistics.median(
        portal.api.get(address).raise_for_status().elapsed.total_seconds() for _ in range(5)
    )


@click.command(help=__doc__)
@click.option("--rounds", default=1000, show_default=True, help="Of 100 trials each.")
def main(rounds: int) -> None:
    table = Table("Measure", "Figure")
    with tempfile.TemporaryDirectory(prefix="skerry-benchmark-") as scratch, served_portal() as portal:
        large = write_run(Path(scratch, "large"), rounds=rounds, slots=100, days=20)
        small = write_run(Path(scratch, "small"), rounds=5, slots=10, days=20)
        peer, peer_cpu = min(parse_only(large) for _ in range(2))
        large_run, seconds, cpu = follow(portal, large)
        table.add_row("json.loads alone", f"{peer:.1f} s, {peer_cpu:.1f} s of CPU")
        table.add_row(
            "First import",
            f"{seconds:.1f} s ({seconds / peer:.1f}x), {cpu:.1f} s of CPU ({cpu / peer_cpu:.1f}x)",
        )
        table.add_row("Largest process", f"{peak_megabytes(portal):.0f} MB")

        portal.api.get(portal.command("sign-in")["url"], follow_redirects=True)
        for address in ["/factor-agent/", *(f"/runs/{large_run}/{page}" for page in PAGES)]:
            table.add_row(address, f"{1000 * page_seconds(portal, address):.0f} ms")

        runs = (100 * rounds, large_run, large), (50, follow(portal, small)[0], small)
        idle = cpu_while(portal, lambda: None)
        for size, run, folder in runs:
            cpu, seconds = one_event(portal, run, folder)
            figures = f"{1000 * (cpu - idle):.0f} ms of CPU, shown within {seconds:.1f} s"
            table.add_row(f"One event, {size:,} trials", figures)
    Console().print(table)


if __name__ == "__main__":
    main()
