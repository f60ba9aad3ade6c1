"""OpenEvolve on its defaults. Its results are kept until the model or the task changes."""

import hashlib
import json
import os
import re
import subprocess
import tempfile
from pathlib import Path

import platformdirs
import yaml

from benchmarks import model
from benchmarks.engines import OPENEVOLVE_VERSION
from benchmarks.peers import peer_environment
from benchmarks.quality import simulated_model, variation
from benchmarks.quality.trial import CALLS, Curve, curve_of, served_model

CACHE = platformdirs.user_cache_path("skerry") / "search-quality"
# Its trace file has more digits than its log, but leaves out each child whose parent has been displaced.
# The worker's own lines may come between the two.
SCORED = re.compile(r"Iteration (\d+): Program .*? - Metrics: (?:combined_score=([\d.]+))?", re.DOTALL)


def search(task: Path, seed: int) -> Curve:
    sources = [Path(simulated_model.__file__), Path(variation.__file__), *sorted(task.glob("*.*"))]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]
    kept = CACHE / f"openevolve-{OPENEVOLVE_VERSION}-{task.name}-{CALLS}-{seed}-{digest}.json"
    if not kept.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        kept.write_text(json.dumps(_run(task, seed)))
    return list(json.loads(kept.read_text()))


def _run(task: Path, seed: int) -> Curve:
    program = peer_environment("openevolve", OPENEVOLVE_VERSION) / "openevolve-run"
    files = [task / "init.py", task / "evaluator.py"]
    with tempfile.TemporaryDirectory(prefix="openevolve-benchmark-") as scratch, served_model(seed) as url:
        config = {
            "max_iterations": CALLS,
            "random_seed": seed,
            "database": {"random_seed": seed},
            "llm": {"api_base": url, "api_key": model.KEY, "models": [{"name": model.NAME}]},
            "prompt": {"system_message": (task / "prompt.md").read_text()},
        }
        Path(scratch, "config.yaml").write_text(yaml.safe_dump(config))
        command: list[str | Path] = [program, *files, "--config", "config.yaml", "--output", "out"]
        environment = os.environ | model.model_variables(url)
        done = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"OpenEvolve failed:\n{done.stderr[-3000:]}")
        best = json.loads(Path(scratch, "out", "best", "best_program_info.json").read_text())
    # Its one worker takes the iterations in order, so an iteration's number is that of its call.
    scores = {int(iteration): float(score) for iteration, score in SCORED.findall(done.stderr) if score}
    curve = curve_of(scores.get(call) for call in range(1, CALLS + 1))
    if curve[-1] != round(best["metrics"]["combined_score"], 4):
        raise RuntimeError(f"OpenEvolve's log ends at {curve[-1]}, but its best is {best['metrics']}.")
    return curve
