"""The portal's side of an evaluator that runs on a user's machine."""

from datetime import timedelta
from typing import Any

from django.utils import timezone

from experiments.famou import configs, orders, reading, submitting
from experiments.famou.hybrid import supervising
from experiments.famou.hybrid.exchange import Exchange
from experiments.famou.hybrid.loop import Answer, Report
from experiments.famou.models import Hybrid, Place
from fleet.sandbox import Outcome
from portal import leases
from portal.errors import InvalidArgumentError, NotAllowedError
from portal.models import Lease, Role, User
from portal.services.access import audit, require_role
from portal.services.connections import require_may_spend
from runs.models import ENDED, Run

LIFETIME = timedelta(seconds=30)
DURING_A_TURN = timedelta(minutes=3)  # the cloud may be slow, and that is not the evaluator's silence


def _lendable(actor: User, run: Run) -> Hybrid:
    require_role(actor, run.team, Role.MEMBER)
    experiment = reading.experiment_of(run)
    require_may_spend(actor, experiment.connection)
    if not hasattr(experiment, "hybrid"):
        raise InvalidArgumentError(f"Run {run.pk} is not hybrid: Famou runs its evaluator.")
    if experiment.hybrid.place != Place.HERE:
        raise InvalidArgumentError(f"The evaluator of run {run.pk} runs on the portal's workers.")
    return experiment.hybrid


def lend(*, actor: User, run: Run, host: str) -> dict[str, Any]:
    hybrid = _lendable(actor, run)
    if run.state in ENDED:
        raise InvalidArgumentError(f"Run {run.pk} is {run.state}, so it has nothing to evaluate.")
    if not (lease := leases.lend(hybrid.lease_name, host, LIFETIME)):
        raise InvalidArgumentError(
            f"Run {run.pk} already has an evaluator. If that one was killed, "
            f"another can start {LIFETIME.seconds} s after its last word."
        )
    supervising.started(run.pk, f"{host}, by {actor}")
    _audit(actor, run, "start", host)
    return {
        "lease": lease.pk,
        "filename": hybrid.experiment.filename,
        "max_concurrent": hybrid.max_concurrent,
        "test": None if hybrid.tested else _test_of(hybrid),
    }


def _test_of(hybrid: Hybrid) -> dict[str, Any]:
    experiment = hybrid.experiment
    return {
        "code": experiment.run.pin.text(experiment.filename),
        "seconds": hybrid.test_seconds,
        "timeouts": configs.timeouts(experiment.document),
    }


def report_test(*, actor: User, run: Run, outcome: Outcome) -> None:
    _lendable(actor, run)
    submitting.record_test(run.pk, outcome)
    _audit(actor, run, "test", f"score {outcome.score}")
    orders.still_open().filter(experiment=run.pk, sent_at=None).update(due_at=timezone.now())
    orders.carry_out(run.pk)


def turn(*, actor: User, run: Run, lease_id: int, report: Report) -> Answer:
    hybrid = _lendable(actor, run)
    try:
        lease = Lease.objects.get(pk=lease_id, name=hybrid.lease_name)
        leases.prolong(lease, DURING_A_TURN)
        try:
            return Exchange(run.pk, lease).turn(report)
        finally:
            leases.prolong(lease, LIFETIME)
    except (Lease.DoesNotExist, leases.LeaseLostError):
        raise NotAllowedError(
            f"This evaluator's lease on run {run.pk} has lapsed.", lease_lost=True
        ) from None


def give_back(*, actor: User, run: Run, lease_id: int) -> None:
    if lease := Lease.objects.filter(pk=lease_id, name=_lendable(actor, run).lease_name).first():
        supervising.stopped(run.pk, "The command ended.")
        leases.release(lease)
        _audit(actor, run, "stop")


def _audit(actor: User, run: Run, what: str, detail: str = "") -> None:
    audit(actor, f"evaluator.{what}", f"run {run.pk} ({run})", team=run.team, detail=detail)
