from typing import Any

from django.core.paginator import Paginator
from django.http import HttpRequest

from ideasearch import chains, selectors
from ideasearch.database import export, history
from ideasearch.database.rounds import Rounds
from ideasearch.models import StationJob, TextSearch
from portal.models import Role, User
from portal.prepared import has_row
from portal.services.access import has_role
from runs.analysis.summaries import MOST_TO_ADD
from runs.models import Run
from runs.registries import RunTab, tabs

LINES_A_PAGE, CANDIDATES_A_PAGE = 500, 100


def search(request: HttpRequest, run: Run) -> dict[str, Any]:
    launched = TextSearch.objects.filter(pk=run.pk).first()
    return {
        "course": selectors.course(run),
        "recipe": launched and launched.recipe,
        "is_member": _is_member(request, run),
        "has_database": export.has_database(run),
    }


def diary(request: HttpRequest, run: Run) -> dict[str, Any]:
    wanted = request.GET.get("page")
    if not history.is_on_fleet(run):
        lines = Paginator(history.diary_of(run).splitlines(), LINES_A_PAGE).get_page(wanted)
        return {"page": lines, "text": "\n".join(lines)}
    seeds = len(run.search.plan.seeds)
    page = Paginator(range(seeds, run.candidate_count), CANDIDATES_A_PAGE).get_page(wanted)
    numbers = range(seeds + page.start_index() - 1, seeds + page.end_index())
    rounds = Rounds.saved_before(run, numbers.start)
    if numbers.start - rounds.upto > MOST_TO_ADD:
        return {"page": page, "is_behind": True}
    return {"page": page, "text": "\n".join(history.diary_lines(run, rounds, numbers))}


def station(request: HttpRequest, run: Run) -> dict[str, Any]:
    launched, job = TextSearch.objects.filter(pk=run.pk).first(), selectors.station_job(run)
    last_lines = job["log_tail"].splitlines()[-30:] if job else []
    return {"job": job, "calls": launched and launched.recipe.calls, "last_lines": "\n".join(last_lines)}


def chain(request: HttpRequest, run: Run) -> dict[str, Any]:
    is_free = run.state in chains.FINISHED and not TextSearch.objects.filter(pk=run.pk, goes_on=True).exists()
    may_follow = is_free and run.valid_count and _is_member(request, run)
    summary = chains.summary(run)
    curves = {
        f"Round {number}": each["best"] for number, each in enumerate(summary["rounds"], 1) if each["best"]
    }
    return {"chain": summary, "curves": curves, "may_follow": may_follow}


def _is_member(request: HttpRequest, run: Run) -> bool:
    return isinstance(request.user, User) and has_role(request.user, run.team, Role.MEMBER)


def register() -> None:
    def on_a_station(run: Run) -> bool:
        return has_row(StationJob, run=run.pk)

    applies = selectors.is_text_search
    tabs.register(
        "station", RunTab("Station job", "ideasearch/station.html", station, on_a_station, 5, live=True)
    )
    tabs.register("search", RunTab("Search", "ideasearch/search.html", search, applies, 110))
    tabs.register("chain", RunTab("Chain", "ideasearch/chain.html", chain, applies, 120))
    tabs.register("diary", RunTab("Diary", "ideasearch/diary.html", diary, export.has_database, 130))
