import statistics
from dataclasses import dataclass

from django.db.models import QuerySet

from experiments.groups.models import Group
from portal.prepared import prepared
from runs.models import Run, RunState
from runs.registries import Fact


@dataclass(frozen=True)
class Spread:
    """The best scores of one model's runs. Those that have none yet are left out of the figures."""

    model: str
    runs: list[Run]
    completed: int
    median: float | None
    mean: float | None
    deviation: float | None
    lowest: float | None
    highest: float | None
    cost: float | None
    unpriced_calls: int


def spreads(group: Group) -> list[Spread]:
    by_model: dict[str, list[Run]] = {}
    for member in group.members.filter(run__deleted=False).select_related("run"):
        by_model.setdefault(member.model, []).append(member.run)
    return [_spread(model, runs) for model, runs in by_model.items()]


def _spread(model: str, runs: list[Run]) -> Spread:
    scores = [run.best_score for run in runs if run.best_score is not None]
    costs = [run.cost for run in runs if run.cost is not None]
    return Spread(
        model,
        runs,
        completed=sum(run.state == RunState.COMPLETED for run in runs),
        median=statistics.median(scores) if scores else None,
        mean=statistics.mean(scores) if scores else None,
        deviation=statistics.stdev(scores) if len(scores) > 1 else None,
        lowest=min(scores, default=None),
        highest=max(scores, default=None),
        cost=sum(costs) if costs else None,
        unpriced_calls=sum(run.unpriced_calls for run in runs),
    )


@prepared
def _groups_of(run_id: int) -> QuerySet[Group]:
    return Group.objects.filter(members__run=run_id)


def describe(run: Run) -> list[Fact]:
    return [Fact("Group", str(group), group.get_absolute_url()) for group in _groups_of(run.pk)]
