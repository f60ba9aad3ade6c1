"""How quickly a large factor-agent run is imported, followed and shown. It needs 3 GB of free disk.

A served portal follows a root folder with a synthetic run of 100,000 trials, and another with one of 50.
The import's peer is `json.loads` on every line of the ledger and the events. An event's cost is the median
time of the worker's task that reads it, database included, taken on each run in turn once the portal has
stopped. Costs within a quarter of each other count as the same.
"""

import functools
import json
import statistics
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks import inside, watching
from benchmarks.figures import Figure
from benchmarks.served_portal import ServedPortal, serving
from benchmarks.stacks import installation
from tests.factor_agent.synthetic.campaign import write_run

if TYPE_CHECKING:
    from portal.models import User

ROUNDS, SLOTS = 1000, 100
EVENTS = 21
PAGES = {
    "Factors": ["", "?sort=room", "factors/selection/", "factors/refusals/", "factors/health/"],
    "Trials": ["trials/", "trials/?page={deep}", "trials/?kind=weak&ordering=-score", "trials/T1-01/"],
    "Trials, searched": ["trials/?q=decaylinear", "trials/?q=nowhere"],
    "Other tabs": ["rounds/", "family/", "llm/", "llm/2/", "memory/", "setup/", "overview/", "candidates/"],
}


@functools.cache
def written_runs(rounds: int) -> tempfile.TemporaryDirectory[str]:
    """Both stacks read the same two. They are removed at exit."""
    scratch = tempfile.TemporaryDirectory(prefix="skerry-benchmark-")
    write_run(Path(scratch.name, "large"), rounds=rounds, slots=SLOTS, days=20)
    write_run(Path(scratch.name, "small"), rounds=5, slots=10, days=20)
    return scratch


def seconds_to_parse(folder: Path) -> float:
    began = time.perf_counter()
    for name in ("ledger.jsonl", "events.jsonl"):
        with (folder / name).open("rb") as lines:
            for line in lines:
                json.loads(line)
    return time.perf_counter() - began


def follow(portal: ServedPortal, folder: Path, trials: int) -> tuple[int, float]:
    """The run's id, and the seconds until it has been read."""
    root = portal.api.post("/api/v1/imports/roots/", json={"path": str(folder)}).raise_for_status().json()
    sources = f"/api/v1/imports/{root['id']}/sources/"
    seconds = watching.seconds_until(
        lambda: any(source["read_at"] for source in portal.rows(sources)), 0.5, 900
    )
    run = portal.get(f"/api/v1/runs/{next(portal.rows(sources))['run']}/")
    if run["candidates"] != trials:
        raise RuntimeError(f"{run['candidates']} of {trials} trials were imported.")
    return run["id"], seconds


def append_call(folder: Path, round_number: int) -> str:
    """Returns a text that the round's page shows once the event is in."""
    model = f"model-{time.time_ns()}"
    call = {"call": 10**6, "round": round_number, "role": "planner", "model": model}
    event = {"schema": 1, "type": "call_start", "time": datetime.now(UTC).isoformat(), **call}
    with (folder / "events.jsonl").open("a") as events:
        print(json.dumps(event), file=events)
    return model


def ms_for_an_event(operator: "User", runs: list[tuple[int, str, int]]) -> list[float]:
    """For each run, given by its id, its folder and its last round."""
    from runs.factor_agent.models import Call
    from runs.ingest import draining, scanning
    from runs.ingest.models import Origin

    def once(run: int, folder: str, round_number: int) -> float:
        model = append_call(Path(folder), round_number)
        scanning.want(Origin.objects.filter(pk=run))
        began = time.perf_counter()
        draining.drain()
        taken = time.perf_counter() - began
        if not Call.objects.filter(campaign=run, model=model).exists():
            raise RuntimeError("The event was not read.")
        return 1000 * taken

    turns = [[once(*run) for run in runs] for _ in range(EVENTS)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]


def seconds_to_show(portal: ServedPortal, run: int, folder: Path, round_number: int) -> float:
    text, page = append_call(folder, round_number), f"/runs/{run}/rounds/?round={round_number}"
    return watching.seconds_until(lambda: text in portal.api.get(page).text, 0.1)


def measure(stack: str, scale: float) -> Iterator[Figure]:
    rounds = max(5, round(ROUNDS * scale))
    large, small = (Path(written_runs(rounds).name, name, "run") for name in ("large", "small"))
    for file in filter(Path.is_file, large.rglob("*")):  # so that neither side waits for the disk
        file.read_bytes()
    parsing = min(seconds_to_parse(large) for _ in range(2))
    with installation(stack) as installed:
        with serving(installed) as portal:
            small_run, _ = follow(portal, small, 50)
            run, seconds = follow(portal, large, rounds * SLOTS)
            label = f"First import of {rounds * SLOTS:,} trials"
            yield Figure(label, seconds, "s", target=12 * parsing, peer="json.loads", peer_value=parsing)
            yield Figure(
                "Largest process", watching.peak_megabytes(portal.pid), "MB", target=watching.MOST_MB
            )

            watching.sign_in(portal)
            watching.wait_until_quiet(portal)
            yield watching.slowest(portal, "Campaigns", ["/factor-agent/"])
            for label, pages in PAGES.items():
                yield watching.slowest(
                    portal, label, (f"/runs/{run}/{it.format(deep=rounds)}" for it in pages)
                )
            shown = max(seconds_to_show(portal, run, large, rounds) for _ in range(3))
            yield Figure("From an event to its page, the longest of three", shown, "s", target=3)
        runs = [(run, str(large), rounds), (small_run, str(small), 5)]
        cost, on_small = inside.call(installed, f"{__name__}:ms_for_an_event", runs)
    yield Figure("Reading one event", cost, "ms", peer="on 50 trials", peer_value=on_small, target_ratio=0.8)
