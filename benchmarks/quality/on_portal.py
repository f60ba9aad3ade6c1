"""Skerry on its defaults, as a user runs it: a portal with real workers, sandboxes and HTTP calls."""

from pathlib import Path

from benchmarks import model
from benchmarks.quality.trial import CALLS, Curve, curve_of, served_model
from benchmarks.served_portal import ServedPortal


def search(portal: ServedPortal, task: Path, seed: int) -> Curve:
    with served_model(seed) as url:
        options = ["--model", model.NAME, "--base-url", url, "--max-candidates", str(CALLS)]
        variables = model.model_variables(url)
        run = portal.command("run", task, *options, "--seed", str(seed), "--no-wait", **variables)
        portal.wait_until_completed(run["id"])
    # Each call is one candidate. They are numbered as they are scored, so in the calls' order or nearly.
    _, *proposed = portal.rows(f"/api/v1/runs/{run['id']}/candidates/?ordering=number&limit=1000")
    return curve_of(row["score"] for row in proposed)
