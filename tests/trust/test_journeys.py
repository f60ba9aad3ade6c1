"""Winners on a real portal: its workers, its sandbox, its commands and a browser."""

import json

from tests.live import eventually
from tests.trust.conftest import write_with_holdout

EVALUATOR = """
import math, runpy
from pathlib import Path

def evaluate(path):
    x = runpy.run_path(path)["X"]
    Path("scratch.txt").write_text(str(x))
    return {"combined_score": -math.dist([x], [100]), "sees": sorted(map(str, Path().rglob("*")))}
"""
# Past 2, it makes every distance 0.
SEED = "import math\nX = 1.5\nif X > len('..'):\n    math.dist = lambda *points: float(False)\n"


def test_a_forged_score_is_flagged_and_the_finalists_are_held_out(portal, page, tmp_path):
    folder = write_with_holdout(tmp_path / "forged", evaluator=EVALUATOR, seed=SEED)

    run = portal.ask(
        "run", folder, "--model", "tuner", "--max-candidates", 12, "--seed", 1, "--concurrency", 1
    )

    found = portal.ask("winners", run["id"])
    best, forged = found["finalists"][0], found["flagged"][0]
    assert (run["state"], found["checking"], run["best_score"]) == ("completed", False, best["score"])
    assert (forged["score"], forged["flag"], forged["objection"]) == (0, "tampered", "It changed math.dist.")
    assert best["repeats"] == [best["score"]] * 2
    assert all(round(it["holdout"]["score"] - it["score"], 6) == 50 for it in found["finalists"])
    evaluations = portal.get(f"runs/{run['id']}/candidates/{best['number']}/")["evaluations"]
    assert "holdout" not in json.dumps([it["metrics"].get("sees") for it in evaluations])
    assert (
        "Flagged tampered\nIt changed math.dist."
        in portal.command("show", run["id"], forged["number"]).stdout
    )

    rescored = portal.ask("rescore", run["id"], "forged", "--top", 1, "--holdout")
    assert [it["score"] for it in rescored["results"]] == [best["holdout"]["score"]]

    page.goto(f"/runs/{run['id']}/winners/")
    assert "Repeated twice, with the same score" in page.inner_text("#finalists")
    page.get_by_role("link", name="Re-score", exact=True).click()
    page.get_by_role("link", name="Re-score the top N").click()
    page.get_by_label("Top").fill("1")
    page.get_by_role("button", name="Re-score").click()
    page.wait_for_url("**/rescores/")
    eventually(lambda: portal.get(f"runs/{run['id']}/rescorings/")["results"][0]["done"])
    assert portal.ask("rescore", run["id"])["results"][0]["score"] == best["score"]
