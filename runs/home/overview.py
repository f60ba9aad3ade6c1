"""What Home shows, in a fixed number of queries and with no remote call."""

import operator
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import reduce

from django.db.models import Case, OuterRef, Q, QuerySet, Subquery, When
from django.urls import reverse

from portal import workers
from portal.celery import Queue
from portal.models import Role, User
from portal.services.access import teams_where
from portal.text import cost_text
from runs.alerts.models import Alert, Balance, Destination, Watch
from runs.alerts.registries import meters
from runs.alerts.remedies import Remedy, remedy_for
from runs.alerts.watching import stall_seconds
from runs.models import ACTIVE, Candidate, Run, RunState
from runs.registries import backend_of

MOST_RUNNING, MOST_ALERTS, MOST_BESTS = 12, 6, 8
SEARCHED_FOR_BESTS = 50
SPARKLINE_POINTS = 24


@dataclass(frozen=True)
class Running:
    run: Run
    watch: Watch
    sparkline: list[float]
    """The best score so far, at even steps from its first valid candidate to its latest."""

    @property
    def backend(self) -> str:
        return backend_of(self.run).label

    @property
    def done(self) -> float | None:
        if self.watch.headline or not self.run.planned:
            return self.watch.done
        return min(1, self.run.candidate_count / self.run.planned)

    @property
    def points(self) -> str:
        """The sparkline as steps in an SVG that is 100 wide and 30 high."""
        scores = [score / 2 for score in self.sparkline]  # so that their range cannot overflow
        low, high = min(scores), max(scores)
        heights = [30 - (score - low) / (high - low) * 30 if high > low else 30 for score in scores]
        width = 100 / len(heights)
        return " ".join(
            f"{n * width:.1f},{y:.1f} {(n + 1) * width:.1f},{y:.1f}" for n, y in enumerate(heights)
        )

    @property
    def seconds_left(self) -> float | None:
        if self.run.state not in (RunState.RUNNING, RunState.UNKNOWN):
            return None
        return self.watch.seconds_left if self.run.seconds_left is None else self.run.seconds_left

    @property
    def spend(self) -> str:
        run = self.run
        if self.watch.spent or run.cost is None:
            return self.watch.spent or "unknown"
        return cost_text(run.cost, run.unpriced_calls)


@dataclass(frozen=True)
class Attention:
    alert: Alert
    remedy: Remedy
    may_act: bool


@dataclass(frozen=True)
class Best:
    run: Run
    found_at: datetime
    first_score: float | None

    @property
    def path(self) -> str:
        return reverse("candidate", args=[self.run.pk, self.run.best_number])


@dataclass(frozen=True)
class Account:
    balance: Balance
    path: str


@dataclass(frozen=True)
class Overview:
    has_runs: bool
    may_launch: bool
    no_worker: str
    undelivered: bool
    running: list[Running]
    running_count: int
    attention: list[Attention]
    attention_count: int
    bests: list[Best]
    credits: list[Account]


def overview(user: User) -> Overview:
    runs = Run.visible_to(user)
    own_teams = set(teams_where(user, Role.MEMBER).values_list("pk", flat=True))
    under_way, alerts = _under_way(runs), Alert.needing_attention(user)
    shown = list(under_way.select_related("team", "watch")[:MOST_RUNNING])
    sparklines, unheard = _sparklines(shown), workers.unheard_queues()
    balances = Balance.visible_to(user).filter(connection__kind__in=list(meters))
    return Overview(
        has_runs=runs.exists(),
        may_launch=bool(own_teams),
        no_worker=workers.warning(unheard) if shown or Queue.CONTROL in unheard else "",
        undelivered=Destination.failing_for(user).exists(),
        running=[Running(run, getattr(run, "watch", None) or Watch(), sparklines[run.pk]) for run in shown],
        running_count=under_way.count(),
        attention=[
            Attention(
                alert, remedy_for(alert, may_act=alert.team_id in own_teams), alert.team_id in own_teams
            )
            for alert in alerts.select_related("team", "run")[:MOST_ALERTS]
        ],
        attention_count=alerts.count(),
        bests=_bests(runs),
        credits=[
            Account(balance, reverse(meters[balance.connection.kind].url_name))
            for balance in balances.select_related("connection__team").order_by("connection")
        ],
    )


def _under_way(runs: QuerySet[Run]) -> QuerySet[Run]:
    """Paused runs come last. A followed run that does not say whether it runs is here while it grows."""
    growing = Watch.objects.filter(is_over=False, silence__lt=stall_seconds()).values("pk")
    chosen = Q(state__in=[*ACTIVE, RunState.PAUSED]) | Q(state=RunState.UNKNOWN, pk__in=growing)
    rank = Case(When(state=RunState.PAUSED, then=2), When(state=RunState.QUEUED, then=1), default=0)
    return runs.filter(chosen).order_by(rank, "-pk")


def _sparklines(runs: Sequence[Run]) -> dict[int, list[float]]:
    def steps(run: Run) -> Q:
        last = run.candidate_count - 1
        return Q(
            run=run, number__in={last * step // (SPARKLINE_POINTS - 1) for step in range(SPARKLINE_POINTS)}
        )

    records = Candidate.objects.filter(run=OuterRef("run"), is_record=True, number__lte=OuterRef("number"))
    sampled = Candidate.objects.filter(reduce(operator.or_, map(steps, runs), Q(pk__in=[])))
    lines: dict[int, list[float]] = defaultdict(list)
    rows = sampled.annotate(best=Subquery(records.order_by("-number").values("score")[:1]))
    for run_id, _, best in sorted(rows.values_list("run", "number", "best")):
        if best is not None:
            lines[run_id].append(best)
    return lines


def _bests(runs: QuerySet[Run]) -> list[Best]:
    """Among the newest runs and those that last improved, since no index spans the candidates of all runs."""
    scored = runs.filter(best_number__isnull=False, archived=False)
    newest = scored.order_by("-pk").values("pk")[:SEARCHED_FOR_BESTS]
    improved = (
        scored.filter(watch__best_at__isnull=False).order_by("-watch__best_at").values("pk")[:MOST_BESTS]
    )
    its = Candidate.objects.filter(run=OuterRef("pk"))
    found = Run.objects.filter(Q(pk__in=newest) | Q(pk__in=improved)).annotate(
        found_at=Subquery(its.filter(number=OuterRef("best_number")).values("created_at")),
        first_score=Subquery(its.filter(is_record=True).order_by("number").values("score")[:1]),
    )
    latest = found.filter(found_at__isnull=False).order_by("-found_at", "-pk")[:MOST_BESTS]
    return [Best(run, run.found_at, run.first_score) for run in latest]
