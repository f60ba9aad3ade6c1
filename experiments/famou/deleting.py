"""Deleting a run from Skerry sends nothing to Famou. It must not leave an experiment spending unwatched."""

from collections.abc import Iterable
from functools import partial

from django.db import transaction
from django.db.models import F, QuerySet

from experiments.famou import logs
from experiments.famou.models import DELETED, EVALUATOR_LEASES, CloudExperiment, Hybrid, Order
from portal import leases
from runs.models import ENDED, Run
from runs.upkeep.parts import DeletionPart


def _is_beyond_reach(run: Run) -> bool:
    return run.famou.connection_id is None or run.famou.out_of_touch_since is not None


def _obstacle(run: Run) -> str:
    order = run.famou.orders.exclude(due_at=None).first()
    return f"it is still waiting for Famou to {order.kind} it." if order and not _is_beyond_reach(run) else ""


def _warning(run: Run) -> str:
    exp_id = run.famou.exp_id
    if run.backend_status == DELETED or (run.state in ENDED and not exp_id):
        return ""
    if run.state not in ENDED:
        return f"Famou cannot be reached, so {exp_id or run.famou.name} may go on spending credits there."
    return (
        f"{exp_id} stays on Famou, and can be adopted again. To delete it there, use Delete on Famou first."
    )


def _detach(run: Run) -> None:
    over = dict.fromkeys(("due_at", "log_due_at", "log_wanted_until"))
    CloudExperiment.objects.filter(pk=run.pk).update(exp_id="", epoch=F("epoch") + 1, **over)
    Order.objects.filter(experiment=run.pk).update(due_at=None)
    Hybrid.objects.filter(pk=run.pk).update(alive=False)
    for prefix in (EVALUATOR_LEASES, logs.LEASES):
        transaction.on_commit(partial(leases.revoke, f"{prefix}{run.pk}"))


def _connections(runs: QuerySet[Run]) -> Iterable[int | None]:
    return CloudExperiment.objects.filter(run__in=runs).values_list("connection", flat=True)


PART = DeletionPart(
    lambda run: hasattr(run, "famou"),
    _obstacle,
    _is_beyond_reach,
    _warning,
    _detach,
    connections=_connections,
)
