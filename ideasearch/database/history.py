"""How a search's models fared, and its diary: from its database/, or from the rounds on the fleet."""

import math
from collections.abc import Iterator

from fleet.engine.ideas import HOTTEST
from ideasearch.database.parsing import DIARY
from ideasearch.database.rounds import Rounds, Sample
from ideasearch.models import History
from ideasearch.recipe import temperatures_of
from runs.models import Run
from runs.selectors import CHART_POINTS


def is_on_fleet(run: Run) -> bool:
    return hasattr(run, "search") and run.search.plan.framing is not None


def sample_of(run: Run) -> tuple[Sample, int]:
    """By round, each model's running score and chance of being asked. Also how many candidates it covers."""
    if is_on_fleet(run):
        rounds = Rounds.current(run)
        return rounds.sample, rounds.upto
    history = History.objects.filter(pk=run.pk).first()
    series: dict[str, list[float]] = history.model_scores if history else {}
    length, sample = min(map(len, series.values()), default=0), {}
    for at in [*range(0, length, length // CHART_POINTS + 1), length - 1] if length else []:
        scores = {model: values[at] for model, values in series.items()}
        weights = {model: math.exp((it - max(scores.values())) / HOTTEST) for model, it in scores.items()}
        sample[at] = scores, {model: weight / sum(weights.values()) for model, weight in weights.items()}
    return sample, run.candidate_count


def diary_of(run: Run) -> str:
    if is_on_fleet(run):
        return "".join(f"{line}\n" for line in diary_lines(run, Rounds(), range(run.candidate_count)))
    kept = run.database_files.filter(path=DIARY).first()
    return str(kept.content, errors="replace") if kept else ""


def diary_lines(run: Run, rounds: Rounds, numbers: range) -> Iterator[str]:
    """Of these candidates, going on from earlier `rounds`.

    It has the phrases of IdeaSearch's own, so that what reads one reads the other.
    """
    plan = run.search.plan
    temperatures, each = temperatures_of(plan.models), plan.migration_interval
    for idea, models in rounds.replay(run, numbers.stop):
        if idea.island is None or idea.number < numbers.start:
            continue
        turn, who = rounds.count - 1, f"[Island {idea.island + 1}]"
        if turn % (each * plan.islands) == 0:
            if turn and plan.islands > 1:
                yield "[IdeaSearcher] Redistribution of ideas among islands is complete"
            yield f"[IdeaSearcher] A cycle starts: each island will evolve for {each} epochs."
        yield f"{who} Distributed interaction count: {turn // plan.islands + 1}"
        if not idea.digest:
            yield f"{who} Did not obtain all expected ideas: {' '.join(idea.error.split())}"
        elif idea.score is None:
            yield f"{who} Error occurred when calling the evaluation function:"
            yield " ".join(idea.error.split())
        else:
            yield (
                f"[IdeaSearcher] Model {idea.origin} (T={temperatures[idea.origin]:.2f}) "
                f"scored {idea.score:.2f} this round, "
                f"total score updated to {models.model_standings()[idea.origin]:.2f}!"
            )
            yield f"{who} 1 new files have been scored and added to Island {idea.island + 1}."
            if rounds.best is not None:
                yield f"[IdeaSearcher] Overall quality score of ideas in the database: {rounds.best:.2f}!"
