"""Runs each trial in a process of its own, which the kernel holds to a size and to an amount of CPU time."""

import argparse
import multiprocessing
import os
import re
import resource
import sys
import tempfile
from pathlib import Path

import psutil

from portal import boot, limits
from portal.errors import InvalidArgumentError
from portal.limits import MB

SMALL = {
    limits.FOLDER_BYTES: 4 * MB,
    limits.FOLDER_FILES: 50,
    limits.IMPORT_BYTES: MB,
    limits.IMPORT_FILES: 50,
    limits.DOCUMENT_BYTES: 2 * MB,
    limits.CONFIG_BYTES: 40_000,
    limits.CANDIDATE_BYTES: 10_000,
    limits.OUTPUT_BYTES: 10_240,
}


def attempt(trial, read):
    if sys.platform == "linux":  # macOS has no such cap
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + trial.memory,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (trial.cpu_seconds,) * 2)
    refusal = ""
    try:
        read()
    except InvalidArgumentError as error:
        refusal = str(error)
    if not (trial.refusal in refusal if trial.refusal else not refusal):
        sys.exit(refusal or "It was taken.")
    used = resource.getrusage(resource.RUSAGE_SELF)
    peak = used.ru_maxrss // (1024 if sys.platform == "linux" else MB)
    verdict = "stopped" if refusal else "taken"
    print(f"{trial.name:48} {verdict:8} {used.ru_utime + used.ru_stime:7.2f} s CPU {peak:6,} MB", flush=True)


def passes(trial):
    with tempfile.TemporaryDirectory(prefix="skerry-limits-") as place:
        child = multiprocessing.get_context("fork").Process(
            target=attempt, args=[trial, trial.prepare(Path(place))]
        )
        child.start()
        child.join()
    if child.exitcode:
        print(f"{trial.name:48} FAILED, with status {child.exitcode}", flush=True)
    return not child.exitcode


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.limits", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the trials whose names match")
    parser.add_argument("--small", action="store_true", help="with the limits set low")
    options = parser.parse_args()
    if options.small:
        os.environ.update({limit.setting: str(value) for limit, value in SMALL.items()})
    with tempfile.TemporaryDirectory(prefix="skerry-limits-") as os.environ["SKERRY_HOME"]:
        boot.load_django()
        from tests.limits.trials import every_trial

        chosen = [it for it in every_trial(small=options.small) if re.search(options.pattern, it.name)]
        passed = sum(map(passes, chosen))
    print(f"{passed} of {len(chosen)} passed.")
    sys.exit(not chosen or passed < len(chosen))


main()
