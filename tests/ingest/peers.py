"""Small runs in the formats of OpenEvolve and ShinkaEvolve."""

import json
import sqlite3

START = 1_800_000_000


def program(key, score, second, **fields):
    metrics = {"combined_score": score}
    return {"id": key, "code": f"# {key}\n", "timestamp": START + second, "metrics": metrics, **fields}


def checkpoint_files(number, *programs):
    """In the order in which OpenEvolve writes them."""
    folder = f"checkpoints/checkpoint_{number}"
    files = {f"{folder}/programs/{it['id']}.json": json.dumps(it).encode() for it in programs}
    return files | {f"{folder}/metadata.json": b"{}"}


def checkpoint(run, number, *programs):
    for name, content in checkpoint_files(number, *programs).items():
        (run / name).parent.mkdir(parents=True, exist_ok=True)
        (run / name).write_bytes(content)


def traced(child):
    step = {"child_id": child["id"], "parent_id": child["parent_id"], "child_metrics": child["metrics"]}
    return json.dumps({**step, "timestamp": child["timestamp"] + 2.5}).encode() + b"\n"


class Shinka:
    """Its rows stay in the write-ahead log until it is closed, as a live run's do."""

    def __init__(self, folder):
        self.database = sqlite3.connect(folder / "programs.sqlite", isolation_level=None)
        self.database.executescript(
            """PRAGMA journal_mode = WAL;
            CREATE TABLE programs (id, parent_id, code, generation, timestamp, combined_score, correct,
                                   island_idx, metadata);
            CREATE TABLE attempt_log (id, generation, stage, status, details, created_at)"""
        )
        self.count = 0

    def add(self, key, parent, score, correct=True, **metadata):
        row = (
            key,
            parent,
            f"# {key}",
            self.count,
            START + self.count,
            score,
            correct,
            0,
            json.dumps(metadata),
        )
        self.database.execute("INSERT INTO programs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)
        self.count += 1
