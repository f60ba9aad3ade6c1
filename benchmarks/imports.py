"""Importing each format at its usual size, 500 candidates, and at ten times that.

Each run goes in three ways: by `skerry ingest FOLDER`, as a tar sent to the API (as the page does), and as a
folder on the server. The time runs until the portal has read it. Growth compares the time for each byte at
the two sizes, since OpenEvolve's checkpoints grow faster than its candidates; fixed costs bring it under 1.
Memory is the peak of the portal's largest process.
"""

import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import foreign_runs
from benchmarks.figures import Figure
from benchmarks.served_portal import ServedPortal, served_portal
from benchmarks.watching import MOST_MB, peak_megabytes

USUAL = 500
FORMATS = {
    "OpenEvolve": foreign_runs.openevolve,
    "ShinkaEvolve": foreign_runs.shinka,
    "IdeaSearch": foreign_runs.ideasearch,
    "factor-agent": foreign_runs.factor_agent,
}


def by_command(portal: ServedPortal, folder: Path) -> int:
    [run] = portal.command("ingest", folder)
    return int(run["id"])


def as_archive(portal: ServedPortal, folder: Path) -> int:
    with folder.with_suffix(".tar").open("rb") as file:
        sent = portal.api.post("/api/v1/imports/archives/", files={"file": file})
    return once_read(portal, sent.raise_for_status().json()["id"])


def on_the_server(portal: ServedPortal, folder: Path) -> int:
    feed = portal.api.post("/api/v1/imports/roots/", json={"path": str(folder)}).raise_for_status().json()
    run = once_read(portal, feed["id"])
    portal.api.delete(f"/api/v1/imports/{feed['id']}/").raise_for_status()
    return run


WAYS: dict[str, Callable[[ServedPortal, Path], int]] = {
    "command": by_command,
    "archive": as_archive,
    "server folder": on_the_server,
}


def once_read(portal: ServedPortal, feed: int) -> int:
    while True:
        sources = list(portal.rows(f"/api/v1/imports/{feed}/sources/"))
        if problems := [it for it in (portal.get(f"/api/v1/imports/{feed}/"), *sources) if it["problem"]]:
            raise RuntimeError(f"The import failed: {problems}")
        if sources and sources[0]["read_at"]:
            return int(sources[0]["run"])
        time.sleep(0.2)


def import_seconds(portal: ServedPortal, way: str, folder: Path, count: int) -> float:
    began = time.perf_counter()
    run = WAYS[way](portal, folder)
    seconds = time.perf_counter() - began
    found = portal.get(f"/api/v1/runs/{run}/")["candidates"]
    damage = list(portal.rows(f"/api/v1/sources/{run}/damage/"))
    if damage or not 0.9 * count <= found <= count:  # factor-agent leaves some slots of a round empty
        raise RuntimeError(f"{folder} gave {found} of {count} candidates. Damage: {damage}")
    return seconds


def packed_bytes(folder: Path) -> int:
    archive = folder.with_suffix(".tar")
    subprocess.run(["tar", "--hard-dereference", "-cf", archive, "-C", folder, "."], check=True)
    return archive.stat().st_size


def measure(stack: str, scale: float) -> Iterator[Figure]:
    usual = max(1, round(USUAL * scale / 10)) * 10
    counts = (usual, 10 * usual)
    with served_portal(stack) as portal:
        for name, write in FORMATS.items():
            with tempfile.TemporaryDirectory(prefix="skerry-benchmark-") as scratch:
                folders = [write(Path(scratch, str(count)), count) for count in counts]
                small, large = map(packed_bytes, folders)
                for way in WAYS:
                    times = [import_seconds(portal, way, *each) for each in zip(folders, counts, strict=True)]
                    for count, size, seconds in zip(counts, (small, large), times, strict=True):
                        yield Figure(
                            f"{name}, {way}: {count:,} candidates in {size / 2**20:,.0f} MB", seconds, "s"
                        )
                    growth = (times[1] / large) / (times[0] / small)
                    yield Figure(f"{name}, {way}: growth of the time for each byte", growth, "x", target=1.2)
                yield Figure(
                    f"{name}: largest process so far", peak_megabytes(portal.pid), "MB", target=MOST_MB
                )
