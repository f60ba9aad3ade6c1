"""What a run's page says about where it is read from, and about what could not be read."""

from typing import Any

from django.contrib.humanize.templatetags.humanize import naturaltime
from django.http import HttpRequest
from django.urls import reverse

from portal.pages.base import paged
from portal.prepared import has_row
from runs.ingest.liveness import Liveness
from runs.ingest.models import Damage, Origin, Way
from runs.models import Run
from runs.registries import Banner, Describer, Fact, RunTab, banners, describers, tabs


def origin_of(run: Run) -> Origin | None:
    return getattr(run, "origin", None)


def _is_damaged(run: Run) -> bool:
    return has_row(Damage, run=run.pk)


def summary(origin: Origin) -> str:
    if origin.replaced:
        return "Its folder now holds another run. What was read is kept."
    if origin.vanished:
        return "Its folder is gone. What was read is kept."
    if not origin.feed.followed:
        return "Its folder is no longer followed."
    if origin.problem:
        return origin.problem
    if origin.read_at:
        return f"Read {naturaltime(origin.read_at)}"
    if not origin.due:
        return "Waiting for its files"
    return "Waiting to be read" if origin.percent_read is None else f"Reading: {origin.percent_read}%"


def facts(run: Run) -> list[Fact]:
    found = []
    if origin := origin_of(run):
        found += [Fact(Way(origin.feed.way).label, str(origin), origin.feed.get_absolute_url())]
        found += [Fact("Import", summary(origin))]
        if writer := origin.process:
            known = origin.feed.followed and origin.liveness != Liveness.UNKNOWN
            verdict = origin.liveness if known else "cannot be seen from here"
            found += [Fact("Process", f"{writer['pid']} on {writer['host']}: {verdict}")]
    if _is_damaged(run) and (first := run.damage.first()):
        more = run.damage.count() - 1
        text = f"{first} And {more:,} more." if more else str(first)
        found += [Fact("Damage", text, reverse("run-tab", args=[run.pk, "source"]))]
    return found


def _banner(run: Run) -> dict[str, Any] | None:
    origin, damaged = origin_of(run), run.damage.count() if _is_damaged(run) else 0
    if not (origin or damaged):
        return None
    return {"origin": origin, "summary": origin and summary(origin), "damaged": damaged}


def _tab(request: HttpRequest, run: Run) -> dict[str, Any]:
    shown = [fact for fact in facts(run) if fact.name != "Damage"]
    return {"facts": shown, "page": paged(request, run.damage.all())}


def register() -> None:
    def applies(run: Run) -> bool:
        return bool(origin_of(run)) or _is_damaged(run)

    describers.register("import", Describer(facts, position=200))
    banners.register("import", Banner("ingest/_banner.html", _banner))
    tabs.register("source", RunTab("Source", "ingest/source.html", _tab, applies, position=950, live=True))
