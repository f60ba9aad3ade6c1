"""optuna-dashboard, on loopback, showing the candidates of `large_run` as a study in SQLite.

A trial has four parameters and the program's text. Optuna makes the tables, and the rows are written in bulk.
"""

import contextlib
import functools
import json
import sqlite3
import subprocess
import tempfile
from pathlib import Path

import httpx

from benchmarks.large_run import Search
from benchmarks.peers import peer_environment
from benchmarks.processes import running
from tests.live import eventually
from tests.servers import free_port

NAME, VERSION = "optuna-dashboard", "0.21.0"
UNIFORM = json.dumps(
    {"name": "FloatDistribution", "attributes": {"step": None, "low": 0.0, "high": 1.0, "log": False}}
)


@functools.cache
def first_answer_ms(trials: int) -> float:
    """Of the request from which its study page is drawn, once the server is up."""
    commands, port = peer_environment(NAME, VERSION), free_port()
    with tempfile.TemporaryDirectory(prefix="skerry-benchmark-") as scratch:
        storage = f"sqlite:///{scratch}/study.db"
        create: list[str | Path] = [commands / "optuna", "create-study", "--direction", "maximize"]
        subprocess.run([*create, "--storage", storage], check=True, capture_output=True)
        _write_trials(Path(scratch, "study.db"), trials)
        serve: list[str | Path] = [commands / NAME, storage, "--host", "127.0.0.1", "--port", str(port)]
        with (
            running(serve, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL),
            httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=900, trust_env=False) as client,
        ):
            eventually(lambda: _is_up(client))
            answer = client.get("/api/studies/1").raise_for_status()
    if len(answer.json()["trials"]) != trials:
        raise RuntimeError(f"{NAME} did not answer with every trial.")
    return 1000 * answer.elapsed.total_seconds()


def _is_up(client: httpx.Client) -> bool:
    with contextlib.suppress(httpx.TransportError):
        return client.get("/api/studies").is_success
    return False


def _write_trials(path: Path, count: int) -> None:
    search, at = Search(0), "2026-01-01 00:00:00.000000"
    made = list(enumerate(map(search.make, range(count)), 1))
    tables = {
        "trials (trial_id, number, study_id, state, datetime_start, datetime_complete)": [
            (pk, it.number, 1, "FAIL" if it.error else "COMPLETE", at, at) for pk, it in made
        ],
        "trial_values (trial_id, objective, value, value_type)": [
            (pk, 0, it.score, "FINITE") for pk, it in made if not it.error
        ],
        "trial_params (trial_id, param_name, param_value, distribution_json)": [
            (pk, name, search.random.random(), UNIFORM) for pk, _ in made for name in "abcd"
        ],
        "trial_user_attributes (trial_id, key, value_json)": [
            (pk, "program", json.dumps(it.text)) for pk, it in made
        ],
    }
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        for target, rows in tables.items():
            database.executemany(f"INSERT INTO {target} VALUES ({', '.join('?' * len(rows[0]))})", rows)
