"""What a served portal takes to answer, and what it uses meanwhile."""

import contextlib
import math
import re
import time
from collections.abc import Callable, Iterable
from pathlib import Path

import httpx
import psutil

from benchmarks.figures import Figure
from benchmarks.processes import tree_cpu
from benchmarks.served_portal import ServedPortal

PAGE_MS, SEARCH_MS, MOST_MB = 100, 300, 300


def sign_in(portal: ServedPortal) -> None:
    portal.api.get(portal.command("sign-in")["url"], follow_redirects=True).raise_for_status()


def milliseconds(client: httpx.Client, address: str) -> float:
    """From the request to its last byte."""
    return 1000 * client.get(address).raise_for_status().elapsed.total_seconds()


def slowest(
    portal: ServedPortal, label: str, addresses: Iterable[str], target: int = PAGE_MS, requests: int = 20
) -> Figure:
    """The highest of the addresses' own 95th percentiles, so that quick ones cannot hide a slow one."""
    times: dict[str, list[float]] = {address: [] for address in addresses}
    for _ in range(requests):
        for address, taken in times.items():
            taken.append(milliseconds(portal.api, address))
    p95, address = max((sorted(taken)[math.ceil(0.95 * requests) - 1], it) for it, taken in times.items())
    return Figure(f"{label}: p95 of {address}", p95, "ms", target=target)


def cpu_seconds(portal: ServedPortal) -> float:
    return sum(tree_cpu(psutil.Process(pid)) for pid in portal.pids)


def peak_megabytes(pid: int) -> float:
    """The most that any one process of a tree has had resident."""
    peaks, root = [0], psutil.Process(pid)
    for process in (root, *root.children(recursive=True)):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            peaks += map(int, re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text()))
    return max(peaks) / 1024


def seconds_until(holds: Callable[[], object], every: float, most: float = 60) -> float:
    began = time.perf_counter()
    while not holds():
        if time.perf_counter() - began > most:
            raise TimeoutError(f"The portal had not got there after {most} s.")
        time.sleep(every)
    return time.perf_counter() - began


def wait_until_quiet(portal: ServedPortal) -> None:
    """Until it has used under a fifth of a core for longer than lies between two sweeps."""
    seconds, used = 6, [cpu_seconds(portal)]
    while len(used) <= seconds or used[-1] - used[-1 - seconds] > seconds / 5:
        if len(used) > 300:
            raise RuntimeError("The portal is still busy after five minutes.")
        time.sleep(1)
        used.append(cpu_seconds(portal))
