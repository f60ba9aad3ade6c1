"""How the fleet stands, as one user may see it: other teams' work is counted, and never named."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db.models import Count, Q, QuerySet
from django.db.models.functions import Now
from django.urls import reverse
from django.utils import timezone

from fleet import jobs, labels
from fleet.models import Evaluator, Job, Machine
from fleet.services import BACKEND
from portal import workers
from portal.celery import Queue
from portal.models import Team, User, Worker
from portal.prepared import prepared
from runs.alerts.models import Kind
from runs.alerts.registries import Trouble
from runs.ingest.models import DUE, Origin
from runs.models import ACTIVE, Run
from runs.registries import Fact

MOST_LISTED = 50
TIME_TO_RESTART = timedelta(minutes=1)


@dataclass(frozen=True)
class QueueStatus:
    name: str
    work: str
    listeners: int
    load: str


@dataclass(frozen=True)
class Evaluations:
    name: str
    run: Run | None
    running: int
    waiting: int
    hosts: list[str]


@dataclass(frozen=True)
class Status:
    warning: str
    workers: list[Worker]
    silent_workers: list[Worker]
    queues: list[QueueStatus]
    evaluations: list[Evaluations]
    machines: list[Machine]


def status(user: User) -> Status:
    live, evaluations = list(workers.live()), _evaluations(user)
    running, slots = sum(each.running for each in evaluations), sum(worker.slots for worker in live)
    waiting = sum(each.waiting for each in evaluations)
    active = Run.objects.filter(state__in=ACTIVE).aggregate(
        ours=Count("pk", filter=Q(backend=BACKEND)), all=Count("pk")
    )
    unread = Origin.objects.filter(DUE, feed__followed=True, vanished=False).count()
    loads = {
        Queue.CONTROL: f"{active['all'] - active['ours']:,} under way elsewhere",
        Queue.INGEST: f"{unread:,} to be read",
        Queue.EVALUATE: f"{running:,} of {slots:,} slots busy, {waiting:,} waiting",
        Queue.SEARCH: f"{active['ours']:,} under way",
    }
    listeners = Counter(queue for worker in live for queue in worker.queues)
    return Status(
        warning=workers.warning([queue for queue in Queue if not listeners[queue]]) or _wanted_label(user),
        workers=live,
        silent_workers=list(Worker.objects.exclude(pk__in=[worker.pk for worker in live])),
        queues=[QueueStatus(queue, workers.WORK[queue], listeners[queue], loads[queue]) for queue in Queue],
        evaluations=evaluations,
        machines=list(
            Machine.objects.filter(host__in={worker.host for worker in live}) or Machine.objects.all()[:1]
        ),
    )


def _wanted_label(user: User) -> str:
    waiting = jobs.waiting().filter(evaluator__team__in=Team.visible_to(user))
    evaluators = Evaluator.objects.filter(pk__in=waiting.values("evaluator"))
    unserved = evaluators.exclude(worker_label__in=["", *jobs.offered_labels()]).only("worker_label").first()
    return labels.obstacle(unserved) if unserved else ""


def _evaluations(user: User) -> list[Evaluations]:
    waiting = dict(jobs.waiting().order_by().values_list("search").annotate(Count("pk")))
    # A lease is one slot, which works through its batch one job at a time.
    held = Job.objects.filter(lease__expires_at__gte=Now(), outcome__isnull=True)
    slots = list(held.values_list("search", "lease__host", "lease").distinct())
    searches = {*waiting, *(search for search, _, _ in slots)}
    own = list(Run.visible_to(user).filter(pk__in=searches - {None})[:MOST_LISTED])
    rest = searches - {None, *(run.pk for run in own)}

    def row(name: str, run: Run | None, among: set[Any]) -> Evaluations:
        hosts = [host for search, host, _ in slots if search in among]
        return Evaluations(
            name, run, len(hosts), sum(waiting.get(each, 0) for each in among), sorted({*hosts})
        )

    rows = [row(run.name, run, {run.pk}) for run in own]
    rows += [row("Other runs", None, rest), row("Tests, repeats and clouds' candidates", None, {None})]
    return [each for each in rows if each.running or each.waiting]


def _why_waiting(run: Run) -> str:
    needed = set()
    if run.state in ACTIVE:
        needed = {Queue.SEARCH, Queue.EVALUATE} if run.backend == BACKEND else {Queue.CONTROL}
    if (origin := getattr(run, "origin", None)) and origin.due:
        needed.add(Queue.INGEST)
    unheard = workers.unheard_queues() if needed else []
    return workers.warning(unheard) if needed.intersection(unheard) else ""


@prepared
def _labelled_evaluator(run_id: int) -> QuerySet[Evaluator]:
    return Evaluator.objects.filter(searches=run_id).exclude(worker_label="").only("worker_label")


def banner(run: Run) -> dict[str, Any] | None:
    warning = _why_waiting(run)
    if run.state in ACTIVE:
        return {"warning": warning or "".join(map(labels.obstacle, _labelled_evaluator(run.pk)))}
    return {"warning": warning} if warning else None


def facts(run: Run) -> list[Fact]:
    return [Fact("Waiting", warning, reverse("fleet"))] if (warning := _why_waiting(run)) else []


def unevaluated() -> Iterator[Trouble]:
    overdue = jobs.waiting().filter(due_at__lt=timezone.now() - TIME_TO_RESTART)
    if not overdue.exists():
        return
    unheard = Queue.EVALUATE in workers.unheard_queues()
    if not unheard:
        overdue = overdue.exclude(evaluator__worker_label__in=["", *jobs.offered_labels()])
    for run in Run.objects.filter(pk__in=overdue.values("search")):
        why = workers.warning([Queue.EVALUATE]) if unheard else labels.obstacle(run.search.evaluator)
        yield Trouble(Kind.DEAD_EVALUATOR, run, why, path=reverse("fleet"))
