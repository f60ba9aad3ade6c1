"""How a search's models fared, and its diary: from its database/, or by replaying a search on the fleet."""

import itertools
import math
from dataclasses import dataclass, field

from fleet.engine.ideas import HOTTEST
from fleet.models import Search
from fleet.replay import replay
from fleet.strategies import Ideas
from ideasearch.database.parsing import DIARY
from ideasearch.models import History
from ideasearch.recipe import temperatures_of
from runs.models import Run
from runs.selectors import CHART_POINTS

Series = dict[str, list[float]]


@dataclass
class Course:
    scores: Series = field(default_factory=dict)
    """By model, its running score after each round."""
    weights: Series = field(default_factory=dict)
    """By model, its chance of being asked next."""
    islands: list[list[int]] = field(default_factory=list)
    """The numbers of each island's ideas at the end. Only for a search on the fleet."""
    bests: list[float] = field(default_factory=list)
    """The best score after each round, or NaN before there is one. Only on the fleet, too."""


def fleet_search(run: Run) -> Search | None:
    search = Search.objects.filter(pk=run.pk).first()
    return search if search and search.plan.framing else None


def course_of(run: Run) -> Course:
    if search := fleet_search(run):
        return _replayed(run, search)
    history = History.objects.filter(pk=run.pk).first()
    scores: Series = history.model_scores if history else {}
    course = Course(scores, {model: [] for model in scores})
    for standings in zip(*scores.values(), strict=True):
        weights = [math.exp((standing - max(standings)) / HOTTEST) for standing in standings]
        for model, weight in zip(scores, weights, strict=True):
            course.weights[model].append(weight / sum(weights))
    return course


def _replayed(run: Run, search: Search) -> Course:
    plan, course = search.plan, Course()
    population, best = Ideas(plan).population(), math.nan
    for row in replay(run, population):
        best = best if row.score is None or row.flag or row.score <= best else row.score
        if row.island is not None or row.number == len(plan.seeds) - 1:  # one added by hand is no round
            course.bests.append(best)
            for series, now in (
                (course.scores, population.model_standings()),
                (course.weights, population.model_weights()),
            ):
                for model, value in now.items():
                    series.setdefault(model, []).append(value)
    course.islands = [list(island.ideas) for island in population.islands]
    return course


def thinned(series: Series) -> dict[str, list[tuple[int, float]]]:
    """Few enough (round, value) pairs to chart."""
    return {
        model: [
            (at, values[at])
            for at in sorted({*range(0, len(values), len(values) // CHART_POINTS + 1), len(values) - 1})
        ]
        for model, values in series.items()
        if values
    }


def diary_of(run: Run) -> str:
    if search := fleet_search(run):
        return "".join(f"{line}\n" for line in _diary_lines(run, search))
    kept = run.database_files.filter(path=DIARY).first()
    return str(kept.content, errors="replace") if kept else ""


def _diary_lines(run: Run, search: Search) -> list[str]:
    """With the phrases of IdeaSearch's own, so that what reads one reads the other."""
    plan, lines, best, turns = search.plan, [], -math.inf, itertools.count()
    temperatures = temperatures_of(plan.models)
    standings, each = _replayed(run, search).scores, plan.migration_interval
    ideas = run.candidates.filter(number__lt=run.candidate_count).order_by("number")
    for idea in ideas.values_list(
        "score", "flag", "island", "digest", "error", "origin", named=True
    ).iterator():
        best = best if idea.score is None or idea.flag else max(best, idea.score)
        if idea.island is None:
            continue
        turn, who = next(turns), f"[Island {idea.island + 1}]"
        if turn % (each * plan.islands) == 0:
            if turn and plan.islands > 1:
                lines.append("[IdeaSearcher] Redistribution of ideas among islands is complete")
            lines.append(f"[IdeaSearcher] A cycle starts: each island will evolve for {each} epochs.")
        lines.append(f"{who} Distributed interaction count: {turn // plan.islands + 1}")
        if not idea.digest:
            lines.append(f"{who} Did not obtain all expected ideas: {' '.join(idea.error.split())}")
        elif idea.score is None:
            lines += [
                f"{who} Error occurred when calling the evaluation function:",
                " ".join(idea.error.split()),
            ]
        else:
            lines += [
                f"[IdeaSearcher] Model {idea.origin} (T={temperatures[idea.origin]:.2f}) "
                f"scored {idea.score:.2f} this round, "
                f"total score updated to {standings[idea.origin][turn + 1]:.2f}!",
                f"{who} 1 new files have been scored and added to Island {idea.island + 1}.",
                f"[IdeaSearcher] Overall quality score of ideas in the database: {best:.2f}!",
            ]
    return lines
