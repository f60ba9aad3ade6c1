from typing import Any

from django.http import HttpRequest

from portal.forms import cleaned
from runs import selectors
from runs.analysis import charts, failures, forms, lineage, metrics, yields
from runs.models import Run
from runs.registries import RunTab, tabs

FRONT_ROWS = 25


def walk(request: HttpRequest, run: Run) -> dict[str, Any]:
    if not run.candidate_count:
        return {}
    found = lineage.lineage(run, **cleaned(forms.LineageQuery(request.GET)))
    candidate = run.candidates.get(number=found.at)
    return {
        "lineage": found,
        "chart": charts.tree(found, run.best_number),
        "place": found.path.index(found.at) + 1,
        "is_cut": len(found.path) == lineage.MOST_ANCESTORS,
        "step": next(step for step in found.nearby if step.number == found.at),
        "candidate": candidate,
        "detail": selectors.detail(candidate),
    }


def analysis(request: HttpRequest, run: Run) -> dict[str, Any]:
    found = yields.yields(run)
    return {
        "yields": found,
        "islands": [island.tally for island in found.islands],
        "chart": charts.islands(run, found),
        "failures": failures.failures(run),
    }


def plot(request: HttpRequest, run: Run) -> dict[str, Any]:
    found = metrics.scatter(run, **cleaned(forms.ScatterQuery(request.GET)))
    return {
        "scatter": found,
        "chart": charts.scatter(run, found),
        "front": found.front[:: -(-len(found.front) // FRONT_ROWS) or 1],
        "axes": [("x", "Across", found.x, found.x_goal), ("y", "Up", found.y, found.y_goal)],
        "goals": forms.GOALS,
    }


def register() -> None:
    views = {"lineage": ("Lineage", walk), "analysis": ("Analysis", analysis), "metrics": ("Metrics", plot)}
    for position, (name, (label, view)) in enumerate(views.items(), 20):
        tab = RunTab(
            label,
            f"analysis/{name}.html",
            view,
            position=position,
            live=view is analysis,
            head="analysis/_head.html",
        )
        tabs.register(name, tab)
