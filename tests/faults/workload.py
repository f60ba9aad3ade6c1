"""The work that goes on through the faults: every kind at once, each launched again as it ends."""

import collections
import contextlib
import io
import itertools
import threading
import time
import zipfile
from typing import NamedTuple

import httpx

from tests.faults.clouds import TEXT_PROLOGUE
from tests.faults.stacks import UNREADABLE
from tests.ingest import peers
from tests.live import checked, eventually

AT_ONCE = {"fleet": 2, "chain": 1, "famou": 1, "hybrid": 1, "magnus": 1}
CHAIN_ROUNDS = 3
CONFIG = """
evolve_config: {{max_iterations: {iterations}, num_islands: 2}}
initial_program: init.py
evaluator: evaluator.py
system_message: prompt.md
"""
EVALUATOR = """
import runpy, time

def evaluate(path):
    time.sleep(0.25)  # so that a fault finds evaluations under way
    return {"combined_score": float(runpy.run_path(path)["X"]), "validity": 1}
"""
RUNS = """
SELECT r.id, r.name, r.state, r.candidate_count, r.error, coalesce(j.log_offset, 0),
    coalesce(t.goes_on, false),
    coalesce(j.stage = 'launch' AND j.marker <> '', false) OR EXISTS (
        SELECT 1 FROM famou_order o
        WHERE o.experiment_id = r.id AND o.sent_at IS NOT NULL AND o.due_at IS NOT NULL
    )
FROM runs_run r
LEFT JOIN ideasearch_stationjob j ON j.run_id = r.id
LEFT JOIN ideasearch_textsearch t ON t.run_id = r.id
"""


class Run(NamedTuple):
    id: int
    name: str
    state: str
    candidates: int
    error: str
    log_read: int
    goes_on: bool
    is_in_doubt: bool
    """Its launch may have reached the cloud, so it waits, on purpose, before launching again."""

    @property
    def kind(self):
        return self.name.partition("-")[0] if self.name.partition("-")[0] in AT_ONCE else "ingest"

    @property
    def is_over(self):
        return self.state in ("completed", "failed", "cancelled") and not self.goes_on


class Workload:
    def __init__(self, stack, model, famou, station, length):
        """`length` is about how many seconds an undisturbed run lasts."""
        self.stack, self.model, self.famou, self.station, self._length = stack, model, famou, station, length
        self.seen = {}
        """What each candidate was when first seen, by run and number."""
        self.accepted, self.written = [], 0
        self._numbers, self._last_id = itertools.count(1), 0
        self._is_launching, self._is_closed = True, False
        self._followed = stack.folder / "followed" / "live"
        self._threads = [
            threading.Thread(target=self._repeat, args=[step], daemon=True)
            for step in (self._launch_more, self._write_and_watch)
        ]

    def __enter__(self):
        post = self.stack.api.post
        for kind, address, key, models in [
            ("openai", self.model.url, self.model.key, ["stub"]),
            ("famou", self.famou.url, self.famou.key, []),
            ("magnus", self.station.url, self.station.token, []),
        ]:
            fields = {"kind": kind, "name": kind, "address": address, "key": key, "model_names": models}
            checked(post("connections/", json=fields))
        self._experiments = {
            kind: self._upload(kind, iterations)
            for kind, iterations in [("fleet", 5), ("famou", 10), ("hybrid", max(10, 3 * self._length))]
        }
        peers.checkpoint(self._followed, 1, peers.program("p0", 0, 0))
        checked(post("imports/roots/", json={"path": str(self._followed.parent)}))
        for thread in self._threads:
            thread.start()
        eventually(lambda: {run.kind for run in self.runs()} == {*AT_ONCE, "ingest"})
        return self

    def __exit__(self, *exception):
        self._is_closed = True
        for thread in self._threads:
            thread.join()

    def _upload(self, name, iterations):
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as archive:
            archive.writestr("config.yaml", CONFIG.format(iterations=iterations))
            archive.writestr("evaluator.py", EVALUATOR)
            archive.writestr("init.py", "X = 1.5\n")
            archive.writestr("prompt.md", "Make X larger.")
        reply = self.stack.api.post("experiments/", files={"file": (f"{name}.zip", packed.getvalue())})
        return checked(reply)["experiment"]

    def runs(self):
        return [Run(*row) for row in self.stack.rows(RUNS)]

    def wind_down(self):
        self._is_launching = False
        self._threads[0].join()
        (self._followed / "logs").mkdir()
        ending = "2027-01-01 00:00:00,000 - openevolve - INFO - Evolution complete\n"
        (self._followed / "logs/openevolve_1.log").write_text(ending)

    def _repeat(self, step):
        while not self._is_closed and (self._is_launching or step != self._launch_more):
            with contextlib.suppress(*UNREADABLE, httpx.TransportError):
                step()
            time.sleep(0.5)

    def _launch_more(self):
        going = collections.Counter(run.kind for run in self.runs() if not (run.is_over or run.is_in_doubt))
        for kind, wanted in AT_ONCE.items():
            if going[kind] < wanted:
                self.launch(kind)

    def launch(self, kind):
        """Each attempt has a name of its own, so two launches of one name are never the harness's doing."""
        name = f"{kind}-{next(self._numbers)}"
        texts = {
            "epilogue": "One number.",
            "initial_ideas": "1",
            "models": ["stub"],
            "islands": 1,
            "cycles": 1,
        }
        fields = {
            "fleet": {"model": "stub", "concurrency": 2, "max_candidates": 2 * self._length},
            "famou": {"backend": "famou", "cloud_name": name.replace("-", "_"), "mode": "normal"},
            "hybrid": {"backend": "famou", "cloud_name": name.replace("-", "_"), "mode": "hybrid"},
            "magnus": texts | {"backend": "magnus", "prologue": name, "evaluator_blueprint_id": "pi-eval"},
            "chain": texts
            | {
                "prologue": TEXT_PROLOGUE,
                "evaluator": "def evaluate(idea):\n    return float(idea)\n",
                "interactions": max(2, self._length // 2),
                "concurrency": 2,
                "rounds": CHAIN_ROUNDS,
            },
        }[kind]
        path = f"experiments/{self._experiments[kind]}/launch/" if kind in self._experiments else "searches/"
        reply = self.stack.api.post(path, json=fields | {"name": name, "confirm": True})
        assert not reply.is_client_error, reply.text
        if reply.is_success:
            self.accepted.append(reply.json()["id"])

    def _write_and_watch(self):
        if self._is_launching:
            number = self.written + 1
            child = peers.program(f"p{number}", number, number, parent_id=f"p{number - 1}")
            with (self._followed / "evolution_trace.jsonl").open("ab") as trace:
                trace.write(peers.traced(child))
            self.written = number
        # PostgreSQL commits ids a little out of order.
        latest = (
            f"SELECT id, run_id, number, digest, score FROM runs_candidate WHERE id > {self._last_id - 100}"
        )
        for row_id, run_id, number, *facts in self.stack.rows(latest):
            self.seen.setdefault((run_id, number), tuple(facts))
            self._last_id = max(self._last_id, row_id)
