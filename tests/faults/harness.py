"""One session: start everything, inflict the faults, time each recovery, let the work end, and check."""

import collections
import contextlib
import os
import random
import time
from dataclasses import dataclass, field

import psutil

from tests.faults import faults, invariants
from tests.faults.clouds import Famou, Model, Station
from tests.faults.stacks import UNREADABLE
from tests.faults.workload import Workload

# More than can have been scored before the fault, so that old results do not pass for new work.
NEW_CANDIDATES = {"fleet": 4, "chain": 4, "hybrid": 2, "famou": 1, "magnus": 1, "ingest": 1}
GIVE_UP_SECONDS = 120
WIND_DOWN_SECONDS = 240
ORPHAN_SECONDS = 15


@dataclass
class Report:
    skipped: dict
    inflicted: list = field(default_factory=list)
    recoveries: list = field(default_factory=list)
    """The last fault before each, and its seconds."""
    breaches: list = field(default_factory=list)
    totals: dict = field(default_factory=dict)
    failed_runs: dict = field(default_factory=dict)


def run(stack, *, names, count, seed, burst, bound, length, say):
    with (
        stack.running(),
        Model() as model,
        Famou(stack) as famou,
        Station() as station,
        Workload(stack, model, famou, station, length) as work,
    ):
        report = Report(faults.impossible_on(stack))
        doubted = set()
        names = [name for name in names if name not in report.skipped]
        try:
            for number, name in enumerate(faults.schedule(names, count, random.Random(seed)), 1):
                rng = random.Random(f"{seed} {number}")
                time.sleep(rng.uniform(0, 1))
                detail = faults.FAULTS[name][0](work, rng)
                report.inflicted.append(name)
                line = f"{time.strftime('%T')} {number}. {name}" + (f" ({detail})" if detail else "")
                if number % burst == 0 or number == count:
                    seconds, last = _recover(work, doubted)
                    report.recoveries.append((name, round(seconds, 1)))
                    line += f": all moving after {seconds:.1f} s, lastly {last}"
                    line += f" (load {os.getloadavg()[0]:.0f})"
                    if seconds > bound:
                        report.breaches.append(
                            f"After fault {number}, {name}, {last} stood for {seconds:.0f} s."
                        )
                    report.breaches += _orphans(stack, f"fault {number}, {name}")
                say(line)
        except KeyboardInterrupt:
            say("No more faults. Letting the work end.")
        work.wind_down()
        _wait(lambda: [run for run in work.runs() if not run.is_over], WIND_DOWN_SECONDS)
        for check in invariants.CHECKS:
            report.breaches += check(work)
        _add_totals(report, work, doubted)
        stack.stop()
        report.breaches += _orphans(stack, "stopping")
    return report


def _wait(outstanding, seconds):
    """Until nothing is outstanding. Returns what last was, and whether it still is."""
    deadline, last = time.monotonic() + seconds, []
    while time.monotonic() < deadline:
        with contextlib.suppress(*UNREADABLE):
            if not (now := outstanding()):
                return last, False
            last = now
        time.sleep(0.25)
    return last, True


def _recover(work, doubted):
    """Seconds until the portal answers and every run that was under way has moved on, and who was last."""
    began, written, before, moved = time.monotonic(), work.written, {}, set()

    def standing():
        runs = work.runs()
        if not before:
            before.update({run.id: run for run in runs})
        for run in runs:
            if old := before.get(run.id):
                start = written + 1 if run.kind == "ingest" else old.candidates
                if run.is_in_doubt:
                    doubted.add(run.id)
                elif run.is_over or run.log_read > old.log_read:
                    moved.add(run.id)
                if run.candidates >= start + NEW_CANDIDATES[run.kind]:
                    moved.add(run.id)
        still = [run.name for run in runs if run.id in before.keys() - moved and not run.is_in_doubt]
        return still or ([] if work.stack.answers() else ["the web server"])

    last, _ = _wait(standing, GIVE_UP_SECONDS)
    return time.monotonic() - began, ", ".join(last)


def _orphans(stack, after):
    orphans, remain = _wait(stack.orphans, ORPHAN_SECONDS)
    for orphan in orphans if remain else []:
        with contextlib.suppress(psutil.NoSuchProcess):
            yield f"After {after}, an orphan lived on: {orphan.name()}, {' '.join(orphan.cmdline())[:150]}"
            orphan.kill()


def _add_totals(report, work, doubted):
    runs = work.runs()
    [(recorded,)] = work.stack.rows(
        "SELECT count(*) FROM runs_modelcall c JOIN fleet_search s ON s.run_id = c.run_id"
    )
    report.failed_runs = {run.name: run.error for run in runs if run.state == "failed"}
    report.totals = {
        "runs": dict(collections.Counter(run.kind for run in runs)),
        "candidates": sum(run.candidates for run in runs),
        "candidates seen early and checked again": len(work.seen),
        "model replies": work.model.answered,
        "model replies lost in flight": work.model.answered - recorded,
        "paid launches": len(work.famou.experiments) + len(work.station.searches),
        "launches seen in doubt": len(doubted),
        "cloud replies dropped": work.famou.dropped + work.station.dropped,
        "requests for tasks witnessed": work.famou.assignments,
        "of them late, from a former holder": work.famou.rivals.total(),
    }
