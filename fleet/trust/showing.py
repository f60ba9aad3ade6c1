"""What a run's page and `skerry status` say about its winners."""

from typing import Any

from django.http import HttpRequest
from django.urls import reverse

from fleet.models import Review, Search
from fleet.trust import reviewing, selectors
from portal.prepared import has_row
from runs.models import Run
from runs.registries import Fact, RunTab


def is_reviewed(run: Run) -> bool:
    return has_row(Review, run=run.pk)


def facts(run: Run) -> list[Fact]:
    if not is_reviewed(run):
        is_remote = Search.objects.filter(pk=run.pk, evaluator__is_remote=True).exists()
        return [Fact("The best", "No repeats, since remote evaluations are paid for")] * is_remote
    url, found = reverse("run-tab", args=[run.pk, "winners"]), []
    numbers = [] if run.best_number is None else [run.best_number]
    for best in selectors.checked(run.candidates.filter(number__in=numbers)):
        found.append(Fact("The best", best.summary, url))
        if holdout := best.holdout:
            found.append(Fact("On the hold-out", f"{holdout.score:.8g}" if holdout.valid else "Invalid", url))
    if run.flagged_count:
        found.append(Fact("Flagged", f"{run.flagged_count:,} of {run.candidate_count:,} candidates", url))
    return found


def _tab(request: HttpRequest, run: Run) -> dict[str, Any]:
    return {
        **selectors.winners(run),
        "most_shown": selectors.MOST_FLAGGED_SHOWN,
        "is_checking": reviewing.is_waiting(run.pk),
        "holdout": Search.objects.values_list("evaluator__holdout", flat=True).get(pk=run.pk),
    }


TAB = RunTab(
    "Winners", "trust/winners.html", _tab, is_reviewed, position=15, live=True, head="trust/_head.html"
)
