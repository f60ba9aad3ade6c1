"""What it costs to find that nothing has changed in a root folder of 1,000 runs.

Each has the 36 files of an OpenEvolve run with three checkpoints. The figure is the median of five scans, as
a worker makes them, beside an `os.walk` of the same folder.
"""

import os
import shutil
import statistics
import time
import timeit
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks import inside
from benchmarks.figures import Figure
from benchmarks.stacks import installation
from runs.ingest.folders import SETTLING_SECONDS

if TYPE_CHECKING:
    from portal.models import User

RUNS = 1000


def write_small_run(folder: Path) -> None:
    """The files are empty, since an idle scan opens none."""
    names = ["logs/openevolve_1.log", "evolution_trace.jsonl", "best/best_program.py"]
    for checkpoint in ("checkpoints/checkpoint_10", "checkpoints/checkpoint_20", "checkpoints/checkpoint_30"):
        names += [f"{checkpoint}/metadata.json", *(f"{checkpoint}/programs/{n}.json" for n in range(10))]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def median_ms(work: Callable[[], object]) -> float:
    return 1000 * statistics.median(timeit.repeat(work, "gc.enable()", repeat=5, number=1))


def time_scan(operator: "User", root: str, count: int) -> float:
    from portal.models import Team
    from runs.ingest import scanning, services

    feed = services.add_root(actor=operator, team=Team.objects.get(), path=root)
    time.sleep(SETTLING_SECONDS)
    scanning.search(feed)
    wanted = feed.origins.order_by("pk").values_list("wanted")
    before = list(wanted.all())
    taken = median_ms(lambda: scanning.search(feed))
    if len(before) != count or before != list(wanted.all()):
        raise RuntimeError("The scan missed runs, or was not idle.")
    return taken


def measure(stack: str, scale: float) -> Iterator[Figure]:
    count = max(1, round(RUNS * scale))
    with installation(stack) as installed:
        model, root = installed.folder / "model", installed.folder / "root"
        write_small_run(model)
        for number in range(count):
            shutil.copytree(model, root / f"series-{number // 20}" / f"run-{number}", copy_function=os.link)
        scan = inside.call(installed, f"{__name__}:time_scan", str(root), count)
        walk = median_ms(lambda: list(os.walk(root)))
    yield Figure(f"An idle scan of {count:,} runs", scan, "ms", target=1000, peer="os.walk", peer_value=walk)
