"""Starting evaluators, and noticing when one is gone."""

from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from experiments.famou.hybrid import records
from experiments.famou.models import EVALUATOR_LEASES, Hybrid, Place
from portal import leases
from portal.celery import Queue, nudge
from runs.models import ENDED, RunState
from runs.recorder import recording

FIRST_RESTART_SECONDS, LONGEST_RESTART_SECONDS = 5, 300
GOOD_WHILE = timedelta(minutes=10)


def startable() -> QuerySet[Hybrid]:
    """The portal's evaluators of experiments that exist and are neither paused nor over."""
    ours = Hybrid.objects.filter(place=Place.PORTAL).exclude(experiment__exp_id="")
    return ours.exclude(experiment__run__state__in=[*ENDED, RunState.PAUSED])


def wake(run_id: int) -> None:
    if Hybrid.objects.filter(pk=run_id, place=Place.PORTAL).exists():
        nudge(Queue.SEARCH, "famou.evaluator", run_id)


def sweep() -> None:
    believed_alive = list(Hybrid.objects.filter(alive=True))
    held = leases.held_names(EVALUATOR_LEASES)
    for hybrid in believed_alive:
        if hybrid.lease_name not in held:
            with recording(hybrid.pk) as recorder:
                if Hybrid.objects.filter(pk=hybrid.pk, alive=True, started_at=hybrid.started_at).update(
                    alive=False
                ):
                    records.trace(recorder, "The evaluator is gone without a word.")
    for hybrid in startable():
        if hybrid.lease_name not in held and may_restart(hybrid):
            wake(hybrid.pk)


def may_restart(hybrid: Hybrid) -> bool:
    if not (hybrid.starts and hybrid.started_at):
        return True
    wait: float = min(FIRST_RESTART_SECONDS * 2 ** min(hybrid.starts - 1, 10), LONGEST_RESTART_SECONDS)
    return timezone.now() > hybrid.started_at + timedelta(seconds=wait)


def started(run_id: int, where: str) -> None:
    with recording(run_id) as recorder:
        hybrid, now = Hybrid.objects.get(pk=run_id), timezone.now()
        hybrid.starts = 1 if hybrid.started_at and hybrid.started_at < now - GOOD_WHILE else hybrid.starts + 1
        hybrid.alive, hybrid.started_at = True, now
        hybrid.save()
        records.trace(recorder, f"Started on {where}.")


def stopped(run_id: int, why: str) -> None:
    with recording(run_id) as recorder:
        over = {"starts": 0} if recorder.run.state in ENDED else {}
        Hybrid.objects.filter(pk=run_id).update(alive=False, **over)
        records.trace(recorder, f"Stopped. {why}")
