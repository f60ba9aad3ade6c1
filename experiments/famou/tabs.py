from typing import Any

from django.http import HttpRequest

from experiments.famou import reading
from experiments.famou.hybrid import health
from experiments.famou.models import BACKEND, Hybrid
from portal.errors import SkerryError
from runs.models import Run
from runs.registries import RunTab, tabs

TRACE_LINES = 100


def cloud(request: HttpRequest, run: Run) -> dict[str, Any]:
    context: dict[str, Any] = {"experiment": reading.experiment_of(run)}
    for name, read in (("board", reading.leaderboard), ("manifest", reading.manifest)):
        try:
            context[name] = read(run)
        except SkerryError as error:
            context[f"{name}_problem"] = str(error)
    return context


def evaluator(request: HttpRequest, run: Run) -> dict[str, Any]:
    hybrid = reading.experiment_of(run).hybrid
    found = health.of(hybrid)
    return {"health": found, "figures": found.as_document(), "trace": hybrid.trace.reverse()[:TRACE_LINES]}


def _is_hybrid(run: Run) -> bool:
    return run.backend == BACKEND and Hybrid.objects.filter(pk=run.pk).exists()


def register() -> None:
    tabs.register("famou", RunTab("Famou", "famou/cloud.html", cloud, lambda run: run.backend == BACKEND, 50))
    tabs.register(
        "evaluator", RunTab("Evaluator", "famou/evaluator.html", evaluator, _is_hybrid, 51, live=True)
    )
