"""OpenEvolve on its defaults. Its results are kept until the model or the task changes."""

import hashlib
import json
import os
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
        trace = Path(scratch, "trace.jsonl")
        config = {
            "max_iterations": CALLS,
            "random_seed": seed,
            "database": {"random_seed": seed},
            "llm": {"api_base": url, "api_key": model.KEY, "models": [{"name": model.NAME}]},
            "prompt": {"system_message": (task / "prompt.md").read_text()},
            "evolution_trace": {"enabled": True, "output_path": str(trace), "include_prompts": False},
        }
        Path(scratch, "config.yaml").write_text(yaml.safe_dump(config))
        command: list[str | Path] = [program, *files, "--config", "config.yaml", "--output", "out"]
        environment = os.environ | model.model_variables(url)
        done = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"OpenEvolve failed:\n{done.stderr[-3000:]}")
        steps = [json.loads(line) for line in trace.read_text().splitlines()]
    # Its one worker takes the iterations in order, so an iteration's number is that of its call.
    scores = {step["iteration"]: step["child_metrics"].get("combined_score") for step in steps}
    return curve_of(scores.get(call) for call in range(1, CALLS + 1))
