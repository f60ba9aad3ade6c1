"""Other tools' tasks, stages and several files, through the command line on a real portal."""

import json
import shutil
from pathlib import Path

STAGED = """
import runpy

def evaluate_stage1(path):
    return {"near": 1 / (1 + abs(runpy.run_path(path)["X"] - 100))}

def evaluate_stage2(path):
    return {"near": evaluate_stage1(path)["near"] / 1000}

evaluate = evaluate_stage2
"""
SCRIPT = """
import json, runpy, sys
x = runpy.run_path(sys.argv[2])["X"]
print("held_back")
results_dir = sys.argv[4]
metrics = {"combined_score": x, "public": {"shown": x}, "private": {"held_back": x}}
json.dump(metrics, open(results_dir + "/metrics.json", "w"))
json.dump({"correct": x < 55, "error": "Too large."}, open(results_dir + "/correct.json", "w"))
"""
SEED = "# EVOLVE-BLOCK-START\nX = 50.5\n# EVOLVE-BLOCK-END\n"


def write(tmp_path, files):
    folder = tmp_path / tmp_path.name
    folder.mkdir()
    for path, text in files.items():
        (folder / path).write_text(text)
    return folder


def test_an_openevolve_task_climbs_from_below_its_thresholds_with_the_key_in_its_config(
    portal, model_server, tmp_path
):
    llm = {"api_base": model_server.url, "api_key": model_server.key, "primary_model": "stub", "top_p": 1}
    config = {"max_iterations": 30, "random_seed": 1, "llm": llm, "evaluator": {"parallel_evaluations": 1}}
    files = {"initial_program.py": SEED, "evaluator.py": STAGED, "config.yaml": json.dumps(config)}

    run = portal.ask("run", write(tmp_path, files))

    seed, *proposals = portal.candidates(run)
    rejected = [each for each in proposals if "Rejected by evaluate_stage1" in each["error"]]
    assert (run["state"], run["candidates"]) == ("completed", 31)
    assert seed["score"] < run["best_score"] <= 0.001  # below what the rejected scored in their stage
    assert {each["score"] for each in rejected} == {None}
    assert "Rejected by evaluate_stage1" in json.dumps(model_server.requests)
    assert "ignored: llm.top_p" in portal.command("logs", run["id"]).stdout
    stored = (path.read_bytes() for path in portal.home.rglob("*.sqlite*") if path.is_file())
    assert not any(model_server.key.encode() in content for content in stored)


def test_no_model_sees_a_shinka_tasks_private_metrics(portal, model_server, tmp_path):
    model = f"local/stub@{model_server.url}?api_key_env=MY_KEY"
    config = f"evo: {{num_generations: 13, max_api_costs: 5, llm_models: ['{model}']}}"
    folder = write(tmp_path, {"initial.py": SEED, "evaluate.py": SCRIPT, "shinka.yaml": config})

    assert portal.ask("evaluate", folder)["metrics"]["private"] == {"held_back": 50.5}
    assert "--yes" in portal.refusal("run", folder, MY_KEY=model_server.key)["msg"]
    assert "--price" in portal.refusal("run", folder, "--yes", MY_KEY=model_server.key)["msg"]
    run = portal.ask("run", folder, "--yes", "--price", "stub=1,2", MY_KEY=model_server.key)

    assert (run["facts"]["Stops at"], run["unpriced_calls"]) == ("max_cost 5.0", 0)
    assert (run["state"], run["candidates"]) == ("completed", 13)
    assert "shown" in json.dumps(model_server.requests)
    assert "held_back" not in json.dumps(model_server.requests)


def test_shinkas_sample_scores_as_shinka_recorded(portal, shared, tmp_path):
    sample = shared / "samples/shinka"
    folder = write(tmp_path, {})
    shutil.copy(sample / "evaluate.py", folder)
    shutil.copy(sample / "init_program.py", folder / "initial.py")
    recorded = json.loads((sample / "gen_7/results/metrics.json").read_text())

    scored = portal.ask("evaluate", folder, "--program", sample / "gen_7/main.py")

    assert scored["score"] == recorded["combined_score"]


def test_a_program_of_several_files_is_downloaded_and_scored_again(portal, tmp_path):
    config = "initial_program: a.py\nsystem_message: prompt.md\nevolve_config: {max_iterations: 4}\n"
    files = {
        "config.yaml": config + "skerry: {also_evolve: [b.py], seed: 1}",
        "prompt.md": "More.",
        "a.py": "X = 1.5",
        "b.py": "X = 20.5",
        "evaluator.py": "import a, b\ndef evaluate(path): return {'combined_score': a.X + b.X}",
    }
    folder = write(tmp_path, files)
    (tmp_path / "b.py").write_text("X = 100")
    assert portal.ask("evaluate", folder, "--program", tmp_path / "b.py")["score"] == 101.5

    run = portal.ask("run", folder, "--model", "tuner")
    downloads = [portal.ask("results", run["id"], "--output", tmp_path / "out")[0]["paths"] for _ in range(2)]
    best = Path(downloads[1][0]).parent
    zipped = shutil.make_archive(tmp_path / "best", "zip", best.parent, best.name)

    assert [[Path(path).name for path in paths] for paths in downloads] == [["a.py", "b.py"]] * 2
    for program in (best, zipped):
        assert portal.ask("evaluate", folder, "--program", program)["score"] == run["best_score"] > 22
