"""What it costs to find that nothing has changed in a root folder of many runs.

python -m benchmarks.ingest_scan [--runs 1000] [--like RUN_FOLDER]
"""

import argparse
import os
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.served_portal import OTHER_INSTALLATIONS
from portal import boot
from runs.ingest.folders import SETTLING_SECONDS

REPEATS = 5


def write_small_run(folder: Path) -> None:
    """The shape of an OpenEvolve run with three checkpoints. An idle scan opens no file."""
    names = ["logs/openevolve_1.log", "evolution_trace.jsonl", "best/best_program.py"]
    for checkpoint in ("checkpoints/checkpoint_10", "checkpoints/checkpoint_20", "checkpoints/checkpoint_30"):
        names += [f"{checkpoint}/metadata.json", *(f"{checkpoint}/programs/{n}.json" for n in range(10))]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def timed(work: Callable[[], object]) -> tuple[float, float]:
    """The median wall and CPU seconds."""
    walls, cpus = [], []
    for _ in range(REPEATS):
        wall, cpu = time.perf_counter(), time.process_time()
        work()
        walls.append(time.perf_counter() - wall)
        cpus.append(time.process_time() - cpu)
    return statistics.median(walls), statistics.median(cpus)


def measure(root: Path, count: int) -> None:
    operator = boot.prepare()
    from portal.models import Team
    from runs.ingest import scanning, services

    feed = services.add_root(actor=operator, team=Team.objects.get(), path=str(root))
    time.sleep(SETTLING_SECONDS)
    scanning.search(feed)
    before = list(feed.origins.values_list("wanted"))
    wall, cpu = timed(lambda: scanning.search(feed))
    if len(before) != count or before != list(feed.origins.values_list("wanted")):
        raise RuntimeError("The scan missed runs, or was not idle.")
    walk, _ = timed(lambda: list(os.walk(root)))
    print(f"Idle scan of {count:,} runs: {wall:.2f} s ({cpu:.2f} s of CPU)")
    print(f"os.walk of the same folder: {walk:.2f} s, so the scan takes {wall / walk:.1f} times as long")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--like", type=Path, help="a run to make copies of, in any format")
    options = parser.parse_args()
    for name in OTHER_INSTALLATIONS:
        os.environ.pop(name, None)
    with tempfile.TemporaryDirectory(prefix="skerry-benchmark-") as scratch:
        os.environ["SKERRY_HOME"] = str(Path(scratch, "home"))
        model, root = Path(scratch, "model"), Path(scratch, "root")
        if options.like:
            shutil.copytree(options.like, model)
        else:
            write_small_run(model)
        for number in range(options.runs):
            shutil.copytree(model, root / f"series-{number // 20}" / f"run-{number}", copy_function=os.link)
        measure(root, options.runs)


if __name__ == "__main__":
    main()
