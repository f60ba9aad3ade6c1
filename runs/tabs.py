"""The tabs that every run has."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest

from portal.pages.base import PAGE_SIZE, paged
from portal.prepared import prepared
from runs import selectors
from runs.finding.pages import candidates_tab
from runs.models import Artifact, Event, Level, Run
from runs.registries import Banner, RunTab, backend_of, banners, facts_about, tabs


@prepared
def _latest_warnings(run_id: int) -> QuerySet[Event]:
    return Event.objects.filter(run=run_id, level=Level.WARNING).order_by("-pk")[:3]


@prepared
def _artifacts(run_id: int) -> QuerySet[Artifact]:
    return Artifact.objects.filter(run=run_id)[:PAGE_SIZE]


def overview(request: HttpRequest, run: Run) -> dict[str, Any]:
    return {
        "progress": selectors.progress(run),
        "leaders": selectors.leaderboard(run)[:10],
        "seed": selectors.seed_of(run),
        "facts": facts_about(run),
        "warnings": _latest_warnings(run.pk),
        "artifacts": _artifacts(run.pk),
    }


def log(request: HttpRequest, run: Run) -> dict[str, Any]:
    backend_of(run).before_log_is_read(run)
    return {"page": paged(request, run.events.order_by("-pk"))}


def register() -> None:
    tabs.register("overview", RunTab("Overview", "runs/overview.html", overview, position=0, live=True))
    tabs.register(
        "candidates", RunTab("Candidates", "runs/candidates.html", candidates_tab, position=10, live=True)
    )
    tabs.register("log", RunTab("Log", "runs/log.html", log, position=900, live=True))
    tabs.register("export", RunTab("Export", "runs/export.html", lambda request, run: {}, position=950))
    banners.register("notes", Banner("runs/_run_notes.html", lambda run: {"run": run}))
