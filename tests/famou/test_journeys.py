"""The command line, real workers and the sandbox, against the loopback Famou."""

import subprocess

import pytest

from tests.fakes.famou import KEY, Famou
from tests.famou.conftest import FILES, write_folder
from tests.live import eventually


@pytest.fixture
def cloud():
    with Famou(autopilot=True) as famou:
        yield famou


def test_a_normal_run_is_launched_followed_and_continued(portal, cloud, tmp_path):
    launch = ("run", write_folder(tmp_path / "normal"), "--backend", "famou")
    variables = cloud.variables | {"OPENAI_API_KEY": "sk-not-for-famou"}
    assert "--yes" in portal.refusal(*launch, **variables)["msg"]

    run = portal.ask(*launch, "--yes", "--no-wait", **variables)
    eventually(lambda: portal.post(f"runs/{run['id']}/actions/refresh/")["state"] == "completed")
    portal.ask("continue", run["id"], "--iterations", 10, "--yes")

    assert portal.ended(run)["candidates"] == cloud.only.max_iterations == 20
    assert "iteration 20 scored" in portal.command("logs", run["id"]).stdout
    assert portal.ask("famou", "report", run["id"], "--output", tmp_path)["path"].endswith(".html")


def test_the_clouds_log_is_followed_live(portal, cloud):
    cloud.autopilot = False
    experiment = cloud.start_elsewhere("talkative")
    run = portal.post("famou/adopt/", exp_id=experiment.id, base_url=cloud.url, api_key=KEY)

    def lines():
        return [event["message"] for event in portal.get(f"runs/{run['id']}/events/")["results"]]

    assert "created talkative" in lines()
    experiment.log.append("a later line")
    eventually(lambda: "a later line" in lines())
    assert lines().count("created talkative") == 1
    portal.post(f"runs/{run['id']}/actions/cancel/", confirm=True)


def test_the_portals_workers_evaluate_a_hybrid_run(portal, cloud, tmp_path):
    folder = write_folder(tmp_path / "hybrid")

    run = portal.ask("run", folder, "--backend", "famou", "--mode", "hybrid", "--yes", **cloud.variables)

    assert (run["state"], run["candidates"], run["best_score"]) == ("completed", 11, 1 / 3)
    assert [len(task.results) for task in cloud.only.tasks.values()] == [1] * 10
    assert (folder / "config.yaml").read_text() == FILES["config.yaml"]
    assert KEY not in portal.log.read_text()


def test_an_evaluator_on_this_machine_keeps_its_data_here_and_needs_no_key(portal, cloud, tmp_path):
    folder = write_folder(tmp_path / "private")
    launch = ("run", folder, "--backend", "famou", "--evaluator-on", "here", "--yes", "--no-wait")
    run = portal.ask(*launch, **cloud.variables)
    assert f"skerry evaluator {run['id']}" in run["notices"][0]
    slow = cloud.only.offer("while True: pass", timeout=0.2)
    command, path = ("evaluator", str(run["id"]), "--folder", folder), f"runs/{run['id']}/famou/evaluator/"
    first = portal.post(f"{path}lease/", host="elsewhere")
    assert "already has an evaluator" in portal.refusal(*command)["msg"]
    portal.api.post(f"{path}release/", json={"lease": first["lease"]}).raise_for_status()

    with subprocess.Popen(
        [portal.program, *command], env=portal.environment, stderr=subprocess.DEVNULL
    ) as evaluator:
        try:
            portal.ended(run)
        finally:
            evaluator.terminate()

    [experiment] = [
        each for each in portal.get("experiments/", limit=1000)["results"] if each["name"] == "private"
    ]
    files = portal.get(f"experiments/{experiment['id']}/versions/1/")["files"]
    assert set(files) == {"config.yaml", "init.py", "prompt.md"}
    assert (slow.results[0]["status"], portal.ended(run)["valid_count"]) == ("FAILED", 10)
    assert "private data" not in str(portal.get(f"runs/{run['id']}/candidates/2/"))
