"""CPU time a candidate, for the same text search on IdeaSearch and on Skerry, with an instant model.

Both run the closeness-to-pi example with the same evaluator, and every reply is a new idea. CPU is user and
system time of the engine's whole process tree, from the first candidate to the last. For Skerry that includes
its sandbox, web server and workers; IdeaSearch calls the evaluator in its own process.
"""

import itertools
import json
import os
import tempfile
from datetime import datetime
from pathlib import Path

import click
from rich.console import Console
from rich.table import Table

from benchmarks import model
from benchmarks.engines import Measurement
from benchmarks.peers import peer_environment
from benchmarks.processes import UsageRecorder, running, wait_without_reaping
from benchmarks.served_portal import served_portal
from ideasearch import bundled
from tests.fakes.model_server import ModelServer

VERSION = "0.1.2"
SIZES = {"150": "3x5x10", "1000": "5x10x20"}


def run_ideasearch(keys: Path, preset: str) -> Measurement:
    islands, cycles, interactions = bundled.PRESETS[preset]
    search = bundled.example("pi") | {"islands": islands, "cycles": cycles, "interactions": interactions}
    search |= {
        "evaluator": str(bundled.ROOT / "pi/evaluator.py"),
        "api_keys": str(keys),
        "models": [model.NAME],
    }
    python = peer_environment("ideasearch", VERSION, "tqdm") / "python"
    command = [python, "-P", Path(__file__).with_name("ideasearch_peer.py"), json.dumps(search)]
    address = json.loads(keys.read_text())[model.NAME][0]["base_url"]
    with tempfile.TemporaryDirectory(prefix="ideasearch-benchmark-") as scratch:
        with (
            running(command, cwd=scratch, env=os.environ | model.model_variables(address)) as process,
            UsageRecorder(process.pid) as cpu,
        ):
            wait_without_reaping(process.pid)
        moments = json.loads(Path(scratch, "moments.json").read_text())
    return _measured("IdeaSearch", moments, cpu, islands * cycles * interactions)


def run_skerry(keys: Path, preset: str) -> Measurement:
    options = ["--example", "pi", "--preset", preset, "--models", model.NAME, "--api_keys", keys]
    with served_portal() as portal:
        with UsageRecorder(portal.pid, interval=0.05) as cpu:
            run = portal.command("search", *options, "--yes", "--no-wait")
            portal.wait_until_completed(run["id"])
        rows = list(portal.rows(f"/api/v1/runs/{run['id']}/candidates/?limit=1000"))
    scored = [row for row in rows if row["origin"] != "seed" and row["valid"] and row["repeat_of"] is None]
    moments = [datetime.fromisoformat(row["created_at"]).timestamp() for row in scored]
    return _measured("Skerry", moments, cpu, run["planned"] - len(bundled.example("pi")["seeds"]))


def _measured(engine: str, moments: list[float], cpu: UsageRecorder, wanted: int) -> Measurement:
    if len(moments) != wanted:
        raise RuntimeError(f"{engine} scored {len(moments)} of {wanted} candidates.")
    return Measurement(sorted(moments), cpu)


@click.command(help=__doc__)
@click.option("--candidates", type=click.Choice(list(SIZES)), multiple=True, default=list(SIZES))
@click.option("--only-skerry", is_flag=True, help="For profiling.")
def main(candidates: list[str], only_skerry: bool) -> None:
    table = Table("Candidates", "Engine", "CPU ms a candidate", "Candidates/s", "CPU, over Skerry's")
    engines = {"Skerry": run_skerry} | ({} if only_skerry else {f"IdeaSearch {VERSION}": run_ideasearch})
    numbers = itertools.count(1)
    with (
        ModelServer(reply=lambda body: f"3 + {next(numbers)} / 9973", keep_requests=False) as server,
        tempfile.TemporaryDirectory() as folder,
    ):
        keys = Path(folder, "api_keys.json")
        keys.write_text(
            json.dumps({model.NAME: [{"api_key": model.KEY, "base_url": server.url, "model": model.NAME}]})
        )
        for count in candidates:
            results = {name: run(keys, SIZES[count]) for name, run in engines.items()}
            for name, result in results.items():
                ratio = result.cpu_ms / results["Skerry"].cpu_ms
                table.add_row(count, name, f"{result.cpu_ms:.1f}", f"{result.rate():.1f}", f"{ratio:.1f}x")
    Console().print(table)


if __name__ == "__main__":
    main()
