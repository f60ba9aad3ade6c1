"""The loopback Famou is good enough for the vendor's own command."""

import json
import os
import subprocess

from tests.famou.conftest import FILES, write_folder
from tests.live import SKERRY, eventually

FAMOU_CTL = SKERRY.with_name("famou-ctl")


def test_famou_ctl_creates_reads_updates_and_evaluates(cloud, tmp_path):
    config = FILES["config.yaml"].replace("./", "") + "cloud_type: hybrid\n"
    folder = write_folder(tmp_path / "folder", **{"config.yaml": config})
    place = {"cwd": folder, "env": os.environ | cloud.variables | {"HOME": str(tmp_path)}}

    def experiment(*arguments):
        done = subprocess.run([FAMOU_CTL, "experiment", *arguments, "--json"], capture_output=True, **place)
        answer = json.loads(done.stdout)
        assert answer["success"], answer
        return answer["data"]

    experiment("create", "--config", "config.yaml", "--experiment-name", "stock")
    made = cloud.only
    made.move("RUNNING")
    task = made.offer("x = 6\n")
    start = [FAMOU_CTL, "evaluator", "start", "--experiment-id", made.id, "--evaluator-path", "evaluator.py"]
    one_at_a_time = ["--max-concurrent=1", "--poll-interval=1"]
    with subprocess.Popen([*start, *one_at_a_time], stdout=subprocess.DEVNULL, **place) as worker:
        try:
            assert experiment("status", made.id)["status"] == "RUNNING"
            (folder / "config.yaml").write_text(config.replace("10", "20"))
            experiment("update", made.id, "--config", "config.yaml")
            assert made.max_iterations == 20

            # It asks again once it has a result, which it sends at once if told to stop, and else in 10 s.
            eventually(lambda: len(cloud.made("AssignEvaluation")) > 1)
            worker.terminate()
            eventually(lambda: task.results)
        finally:
            worker.kill()
    assert task.results[0]["combined_score"] == 2

    experiment("results", made.id, "--top", "1", "--output", str(tmp_path / "out"))
    assert ["x = 6" in path.read_text() for path in (tmp_path / "out").rglob("*.py")] == [True]
