from typing import Any

from django.http import HttpRequest

from fleet import services
from fleet.steering import actions
from runs.models import Run
from runs.registries import RunTab


def _context(request: HttpRequest, run: Run) -> dict[str, Any]:
    plan = run.search.plan
    return {
        "prompt": actions.prompt_of(plan),
        "hints": plan.hints,
        "budget": actions.budget_of(run),
        "proposed": max(0, run.candidate_count - plan.unbudgeted),
        "tokens": (run.prompt_tokens or 0) + (run.completion_tokens or 0),
        "seconds": run.search.seconds_run,
    }


TAB = RunTab(
    "Steer", "fleet/steer.html", _context, lambda run: run.backend == services.BACKEND, 500, live=True
)
