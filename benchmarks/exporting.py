"""The part of `pages` that downloads two runs' candidates in each format, by API and by command.

Time counts as linear if a candidate of the longer run takes at most a quarter more than one of the shorter.
"""

import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks import watching
from benchmarks.figures import Figure
from benchmarks.served_portal import SKERRY, ServedPortal

HEADER_LINES = {"csv": 1, "jsonl": 0}


def through_api(portal: ServedPortal, to: str, run: int) -> int:
    """Returns how many lines came."""
    with portal.api.stream("GET", f"/api/v1/runs/{run}/export/?to={to}") as response:
        return sum(chunk.count(b"\n") for chunk in response.raise_for_status().iter_bytes())


def through_command(portal: ServedPortal, folder: Path, peaks: list[float], to: str, run: int) -> int:
    command: list[str | Path] = [SKERRY, "export", str(run), "--format", to, "--output", folder]
    with subprocess.Popen(command, env=portal.environment, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peaks.append(watching.peak_megabytes(process.pid))
            time.sleep(0.05)
    if process.returncode:
        raise RuntimeError("skerry export failed.")
    with (folder / f"run{run}_candidates.{to}").open("rb") as lines:
        return sum(1 for _ in lines)


def microseconds_each(download: Callable[[str, int], int], to: str, run: int, size: int) -> float:
    began = time.perf_counter()
    if (rows := download(to, run) - HEADER_LINES[to]) != size:
        raise RuntimeError(f"The export has {rows} of {size} candidates.")
    return 1e6 * (time.perf_counter() - began) / size


def figures(portal: ServedPortal, folder: Path, sizes: dict[int, int]) -> Iterator[Figure]:
    """`sizes` has the shorter run and then the longer, by id."""
    peaks: list[float] = []
    ways = {"API": partial(through_api, portal), "command": partial(through_command, portal, folder, peaks)}
    few, many = sizes.values()
    for to in HEADER_LINES:
        for way, download in ways.items():
            short, long = (microseconds_each(download, to, run, size) for run, size in sizes.items())
            label = f"Export of {many:,} as {to} by {way}, for each"
            yield Figure(label, long, "µs", peer=f"at {few:,}", peer_value=short, target_ratio=0.8)
    served = watching.peak_megabytes(portal.pid)
    yield Figure("The portal's largest process, while it exports", served, "MB", target=watching.MOST_MB)
    yield Figure("The command, while it exports", max(peaks), "MB", target=watching.MOST_MB)
