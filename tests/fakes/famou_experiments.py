"""An experiment inside the loopback Famou."""

import json
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

CREDITS_PER_ITERATION = 100


class RefusedError(Exception):
    """Its arguments are the code and the message."""


def now():
    return f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}"


@dataclass
class Task:
    id: str
    code: str
    url: str
    timeout: float
    dependencies: list
    assigned_at: float | None = None
    delivered_at: float | None = None
    eval_time: float = 0
    heartbeats: int = 0
    refused: bool = False
    results: list = field(default_factory=list)


class CloudExperiment:
    def __init__(self, cloud, exp_id, name, file_id, config):
        self.cloud, self.id, self.name, self.file_id, self.config = cloud, exp_id, name, file_id, config
        self.hybrid = config.get("cloud_type") == "hybrid"
        self.status, self.invalid_because = "DRAFT", ""
        self.iteration = self.max_iterations = 0
        self.created = self.updated = now()
        self.exact_scores = []
        self.solutions, self.tasks, self.log = [], {}, [f"created {name}"]
        self.report_url, self.checked, self.registered = "", None, False

    @property
    def is_over(self):
        return self.status in ("COMPLETED", "FAILED", "CANCELLED")

    def extend(self, iterations):
        self.max_iterations += iterations
        self.cloud.credits -= iterations * CREDITS_PER_ITERATION

    def move(self, status, required=None):
        if required and self.status != required:
            raise RefusedError("InvalidRequest", f"the experiment is {self.status}")
        self.status, self.updated = status, now()
        return self.describe()

    def found(self, code, score):
        """One iteration, which put this program on the leaderboard."""
        self.iteration += 1
        self.log.append(f"iteration {self.iteration} scored {score}")
        self.exact_scores.append(score)
        self.solutions.append(
            {
                "nodeId": len(self.solutions),
                "islandId": len(self.solutions) % 2,
                "generation": self.iteration,
                "combinedScore": round(score, 2),  # as the real one does
                "status": "SUCCESS",
                "url": self.cloud.publish(code),
            }
        )
        if self.iteration >= self.max_iterations:
            self.move("COMPLETED")
            self.report_url = self.cloud.publish("<h1>Report</h1>", "text/html")

    def complete(self, finds=None):
        """Run to the end, with a new program in each iteration, or only in the last `finds`."""
        if finds:
            self.iteration = max(self.iteration, self.max_iterations - finds)
        while self.status != "COMPLETED":
            self.found(f"x = {self.iteration}\n", self.iteration / 10)

    def offer(self, code, timeout=60, dependencies=()):
        task = Task(f"eval-{len(self.tasks)}", code, self.cloud.publish(code), timeout, list(dependencies))
        self.tasks[task.id] = task
        return task

    def drift(self):
        """Under autopilot: start, settle a pause, and in normal mode run to the end."""
        if self.status in ("DRAFT", "CREATED"):
            self.move("RUNNING" if self.registered or not self.hybrid else "CREATED")
        elif self.status == "PAUSING":
            self.move("PAUSED")
        elif self.status == "RUNNING" and not self.hybrid:
            self.complete()

    def assign(self, count):
        self.registered = True
        if self.cloud.autopilot:
            self.drift()
        if self.status != "RUNNING":
            raise RefusedError("ExperimentNotRunning", f"the experiment is {self.status}")
        if self.cloud.autopilot and all(
            task.results for task in self.tasks.values()
        ):  # each waits on the last
            seed = self.cloud.packages[self.file_id][self.config["initial_program"]].decode()
            self.offer(f"{seed}\n# variant {len(self.tasks)}\n")
        given = [task for task in self.tasks.values() if task.assigned_at is None][:count]
        for task in given:
            task.assigned_at = time.time()
        return [
            {
                "evaluationId": task.id,
                "expId": self.id,
                "status": "RUNNING",
                "timeout": task.timeout,
                "program": {"url": task.url, "dependencies": task.dependencies},
            }
            for task in given
        ]

    def receive(self, entry):
        task = self.tasks[entry["evaluationId"]]
        if entry["status"] == "RUNNING":
            task.heartbeats += 1
            return
        if task.refused:
            raise RefusedError("InvalidRequest", "this result is not accepted")
        result = json.loads(entry["result"])
        metrics, task.eval_time = result["metrics"], result["eval_time"]
        task.results.append({"status": entry["status"], **metrics})
        if task.delivered_at is None:
            task.delivered_at = time.time()
            self.found(task.code, metrics["combined_score"])

    def leaderboard(self):
        ordered = sorted(self.solutions, key=lambda row: -self.exact_scores[row["nodeId"]])
        return [{"rank": rank, **row} for rank, row in enumerate(ordered)]

    def summary(self):
        return {
            "expId": self.id,
            "name": self.name,
            "status": self.status,
            "cloudType": "hybrid" if self.hybrid else "public",
            "fileId": self.file_id,
            "createTime": self.created,
            "updateTime": self.updated,
        }

    def describe(self):
        starting = self.status in ("DRAFT", "CREATED")
        validation = "FAILED" if self.invalid_because else "RUNNING" if starting else "COMPLETED"
        stages = [{"stage": "INIT", "status": validation, "progress": 1, "message": self.invalid_because}]
        if validation == "COMPLETED":
            stages.append(
                {
                    "stage": "EVOLVE",
                    "status": "COMPLETED" if self.status == "COMPLETED" else "RUNNING",
                    "progress": self.iteration / self.max_iterations,
                    "message": f"{len(self.solutions)} solutions",
                    "current_iterations": self.iteration,
                    "max_iterations": self.max_iterations,
                }
            )
        return self.summary() | {
            "progress": stages,
            "evolveConfig": {"maxIterations": self.max_iterations, "cloudType": self.summary()["cloudType"]},
            "costConfirmation": {"usedCredits": self.iteration * CREDITS_PER_ITERATION, "expPauseTtl": 7200},
        }
