"""Makes the stored snapshot of this release's data: `python -m tests.keeping.snapshot`.

It is a backup of a portal that holds every kind of run, with what the API said of each. Make one for each
release and keep the older ones: test_backups.py restores them all.
"""

import json
import re
import shutil
import socket
import sys
import tempfile
import zipfile
from importlib.metadata import version
from pathlib import Path

from tests.factor_agent.synthetic.campaign import write_run
from tests.fakes import famou, idea_database
from tests.fakes.magnus_station import MagnusStation
from tests.fakes.model_server import ModelServer
from tests.ingest import peers
from tests.live import checked, eventually, installation

SNAPSHOTS = Path(__file__).with_name("snapshots")
MODEL_KEY = "the-snapshots-model-key"
ADDRESSES = {name: f"http://{name}.invalid" for name in ("model", "famou", "station")}
RUN_FACTS = ("name", "backend", "state", "error", "candidates", "valid_count", "best_score", "call_count")
CANDIDATE_FACTS = ("id", "number", "score", "error", "origin", "parents", "created_at")
EXPERIMENT = {
    "config.yaml": "evolve_config: {max_iterations: 10, num_islands: 2}\ninitial_program: init.py\n"
    "evaluator: evaluator.py\nsystem_message: prompt.md\n",
    "init.py": "X = 1.5\n",
    "prompt.md": "把 X 变大。\n",
    "evaluator.py": "import runpy\n\n\ndef evaluate(path):\n"
    "    return {'combined_score': runpy.run_path(path)['X'] / 3, 'validity': 1}\n",
}


def told_by(portal):
    """By id, what the API says of each run, its candidates and its best program."""

    def of(run):
        best = portal.get(f"runs/{run['id']}/results/") if run["valid_count"] else []
        rows = [{name: row[name] for name in CANDIDATE_FACTS} for row in portal.candidates(run)]
        return {name: run[name] for name in RUN_FACTS} | {"rows": rows, "best": [it["files"] for it in best]}

    return {str(run["id"]): of(run) for run in portal.get("runs/", limit=1000)["results"]}


def rewrite(source, target, replacements):
    """Copy a backup, with these texts replaced in its tables."""
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as new:
        for name in old.namelist():
            content = old.read(name)
            new.writestr(name, _replaced(content.decode(), replacements) if "tables/" in name else content)


def _replaced(text, replacements):
    for old, new in replacements.items():
        text = re.sub(rf"(?<!\w){re.escape(old)}(?!\w)", new, text)
    return text


def _write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def _launch_searches(portal, model, cloud, station):
    for kind, server, key in [
        ("openai", model, model.key),
        ("famou", cloud, cloud.key),
        ("magnus", station, station.token),
    ]:
        names = ["stub"] * (kind == "openai")
        portal.post("connections/", kind=kind, name=kind, address=server.url, key=key, model_names=names)
    folder = _write(portal.folder / "thirds", EXPERIMENT)
    portal.ask("run", folder, "--name", "Finished", "--model", "stub", "--max-candidates", 8)
    for mode in ("normal", "hybrid"):
        portal.ask("run", folder, "--name", mode, "--backend", "famou", "--mode", mode, "--yes")
    broken = _write(portal.folder / "broken", EXPERIMENT | {"init.py": "X = (\n"})
    portal.refusal("run", broken, "--model", "tuner")

    station.on_launch = lambda job: idea_database.succeed(station, job, 5)
    small = {"example": "pi", "islands": 2, "cycles": 1, "interactions": 3, "seed": 1}
    first = portal.post(
        "searches/", **small, backend="magnus", models="stub", evaluator_blueprint_id="pi-eval"
    )
    assert portal.ended(first)["state"] == "completed"
    chain = portal.post("searches/", **small, models="tuner", concurrency=1, rounds=2)
    eventually(lambda: not portal.get(f"searches/{chain['id']}/chain/")["goes_on"])
    eventually(lambda: {run["state"] for run in portal.get("runs/")["results"]} <= {"completed", "failed"})

    for action in ("cancel", "pause"):
        model.delay = 0.3
        options = [
            "--name",
            action,
            "--model",
            "stub",
            "--max-candidates",
            20,
            "--concurrency",
            1,
            "--no-wait",
        ]
        run = portal.run_when(portal.ask("run", folder, *options), lambda now: now["candidates"] > 2)
        portal.post(f"runs/{run['id']}/actions/{action}/", confirm=True)


def _import_runs(portal):
    folder = portal.folder / "imported"
    programs = [peers.program("a", 1, 0), peers.program("b", 2, 1, parent_id="a")]
    peers.checkpoint(folder / "sent/openevolve", 1, *programs)
    _write(folder / "sent/database", idea_database.files(4))
    portal.ask("ingest", folder / "sent")

    write_run(folder / "campaign", rounds=2, slots=3, days=6)
    portal.ask("ingest", shutil.make_archive(folder / "campaign", "zip", folder / "campaign"))

    (folder / "root").mkdir()
    shinka = peers.Shinka(folder / "root")
    shinka.add("a", None, 1.0)
    shinka.add("b", "a", None, correct=False)
    shinka.database.close()
    root = checked(portal.api.post("imports/roots/", json={"path": str(folder / "root")}))
    eventually(lambda: not portal.get(f"imports/{root['id']}/")["busy"])
    assert portal.api.delete(f"imports/{root['id']}/").is_success


def make(target):
    with (
        tempfile.TemporaryDirectory() as folder,
        installation(Path(folder)) as portal,
        ModelServer(key=MODEL_KEY) as model,
        famou.Famou(autopilot=True) as cloud,
        MagnusStation() as station,
    ):
        portal.environment["SKERRY_FAMOU_POLL_SECONDS"] = "1"
        portal.command("manage", "migrate").check_returncode()
        portal.start()
        _launch_searches(portal, model, cloud, station)
        _import_runs(portal)
        told = json.dumps(told_by(portal), indent=1)
        portal.interrupt()
        portal.ask("backup", "made.zip")
        local = {
            **dict(zip((model.address, cloud.url, station.url), ADDRESSES.values(), strict=True)),
            folder: "/srv/skerry",
            sys.prefix: "/opt/python",
            sys.base_prefix + "/lib": "/opt/python/lib",
            str(Path(__file__).parents[2]): "/opt/skerry",
            socket.gethostname(): "example-host",
        }
        rewrite(Path(folder, "made.zip"), target, local)
    with zipfile.ZipFile(target, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("told.json", _replaced(told, local))
        for name in archive.namelist():
            text = archive.read(name).decode(errors="replace")
            assert _replaced(text, local) == text, f"{name} still tells where it was made"


if __name__ == "__main__":
    SNAPSHOTS.mkdir(exist_ok=True)
    make(path := SNAPSHOTS / f"{version('skerry')}.zip")
    print(f"Wrote {path}, of {path.stat().st_size:,} bytes.")
