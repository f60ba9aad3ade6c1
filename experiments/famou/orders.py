"""Carrying out orders, so that none takes effect twice.

An order is marked as sent before the call. From then on it is sent again only if the cloud refused it
outright, or if its effect has been looked for, after a patient wait, and is not there.
"""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar

from django.db.models import Case, F, Q, QuerySet, When
from django.utils import timezone

from experiments.famou import accounts, following, timing
from experiments.famou.cloud import Cloud, code_of, is_passing, may_have_arrived
from experiments.famou.models import CloudExperiment, Order
from experiments.famou.replies import Status
from portal import leases
from portal.celery import Queue, nudge
from portal.errors import ERROR_TYPES, BackendError, InvalidArgumentError, SkerryError
from portal.models import Lease
from runs.models import Level, Run, RunState
from runs.recorder import Recorder, recording

if TYPE_CHECKING:
    from famou_sdk import FamouClient

RETRY_SECONDS = 3
LONGEST_RETRY_SECONDS = 120
MOST_REFUSALS = 3
LEASES = "famou-orders:"
ENDING = ("cancel", "delete")
_UPDATES_LAST = Case(When(kind="update", then=1), default=0)


class NotYetError(Exception):
    """The order is waiting for something, and is tried again soon."""


class Errand:
    """One attempt at one order. Each kind of order is a subclass."""

    kinds: ClassVar[dict[str, type["Errand"]]] = {}

    def __init_subclass__(cls, kind: str) -> None:
        cls.kinds[kind] = cls

    def __init__(self, order: Order, lease: Lease) -> None:
        self.order, self.lease = order, lease
        self.experiment = following.experiments().get(pk=order.experiment_id)
        self._cloud: Cloud | None = None

    def attempt(self) -> None:
        """Call `finish` once it is done, or raise."""
        raise NotImplementedError

    def give_up(self, recorder: Recorder, error: SkerryError) -> None:
        recorder.log(f"Could not {self.order.kind}. {error}", Level.WARNING)

    @property
    def cloud(self) -> Cloud:
        self._cloud = self._cloud or accounts.cloud_of(self.experiment)
        return self._cloud

    def status(self) -> Status:
        return self.cloud.status(self.experiment.exp_id)

    def be_patient(self) -> None:
        """Call where the effect was not found. It returns once the order may be sent, or sent again."""
        if not self.order.sent_at:
            return
        if timezone.now() < self.order.sent_at + timing.patience():
            raise NotYetError
        if self.is_overtaken():
            raise InvalidArgumentError("It had no effect on Famou, and was not sent again.", final=True)
        if self.order.details.get("refusals", 0) >= MOST_REFUSALS:
            raise BackendError(self.order.error, final=True)

    def is_overtaken(self) -> bool:
        """Whether the experiment has been cancelled or deleted since."""
        return still_open().filter(experiment=self.experiment, kind__in=ENDING).exists()

    def send(self, call: Callable[["FamouClient"], object]) -> Any:
        earlier = self.order.sent_at
        self.save(sent_at=timezone.now())
        try:
            data = self.cloud.send(call)
        except SkerryError as error:
            self.save(sent_at=timezone.now() if may_have_arrived(error) else earlier)
            if code_of(error):
                self.remember(refusals=self.order.details.get("refusals", 0) + 1)
            error.details["final"] = True  # unless it is a passing one
            raise
        self.save(accepted=True)
        return data

    def remember(self, **details: Any) -> None:
        self.save(details=self.order.details | details)

    def save(self, **fields: Any) -> None:
        with recording(self.experiment.pk):
            self._write(**fields)

    def finish(self, message: str, then: Callable[[Recorder], None] | None = None, **changes: Any) -> None:
        with recording(self.experiment.pk) as recorder:
            self._close(recorder, {"error": "", "error_type": ""}, changes)
            recorder.log(message)
            if then:
                then(recorder)

    def stumble(self, error: SkerryError) -> None:
        order, why = self.order, {"error": str(error), "error_type": error.error_type}
        with recording(self.experiment.pk) as recorder:
            if is_passing(error) or (order.sent_at and not error.details.get("final")):
                if not order.failures:
                    recorder.log(f"Still trying to {order.kind}. {error}", Level.WARNING)
                due_at = timing.after(RETRY_SECONDS, order.failures, LONGEST_RETRY_SECONDS)
                self._write(due_at=due_at, failures=order.failures + 1, **why)
            else:
                self._close(recorder, why, {})
                self.give_up(recorder, error)

    def _close(self, recorder: Recorder, outcome: dict[str, str], changes: dict[str, Any]) -> None:
        self._write(due_at=None, **outcome)
        changes.setdefault(
            "due_at", timezone.now() if changes.get("exp_id", self.experiment.exp_id) else None
        )
        CloudExperiment.objects.filter(pk=self.experiment.pk).update(epoch=F("epoch") + 1, **changes)
        following.pass_on(recorder, self._cloud.warnings if self._cloud else [])

    def _write(self, **fields: Any) -> None:
        leases.check(self.lease)
        if not still_open().filter(pk=self.order.pk).update(**fields):
            raise NotYetError  # it was withdrawn
        vars(self.order).update(fields)


def still_open() -> QuerySet[Order]:
    return Order.objects.filter(due_at__isnull=False)


def place(recorder: Recorder, kind: str, **details: Any) -> None:
    """Record an order. One that ends the experiment withdraws those that can be withdrawn.

    Otherwise only an update may be open beside it: Famou's check of one can take days, so it goes last.
    """
    run = recorder.run
    waiting = still_open().filter(experiment=run.pk)
    in_the_way = waiting.none() if kind in ENDING else waiting.exclude(kind="update")
    if other := (waiting.filter(kind=kind) | in_the_way).first():
        raise InvalidArgumentError(f"Run {run.pk} is still waiting for Famou to {other.kind} it.")
    if kind in ENDING:
        waiting.filter(Q(sent_at=None) | Q(kind="update")).exclude(kind="delete").update(due_at=None)
    Order.objects.create(experiment_id=run.pk, kind=kind, details=details)
    CloudExperiment.objects.filter(pk=run.pk).update(epoch=F("epoch") + 1)


def carry_out(run_id: int) -> bool:
    """Work through the run's orders until one has to wait. False if another process is doing so."""
    with leases.hold(f"{LEASES}{run_id}") as lease:
        if lease is None:
            return False
        while order := still_open().filter(experiment=run_id).order_by(_UPDATES_LAST, "pk").first():
            assert order.due_at
            if order.due_at > timezone.now():
                break
            errand = Errand.kinds[order.kind](order, lease)
            try:
                try:
                    errand.attempt()
                except SkerryError as error:
                    errand.stumble(error)
            except NotYetError:
                still_open().filter(pk=order.pk).update(due_at=timing.after(RETRY_SECONDS))
            except leases.LeaseLostError:
                break
            if still_open().filter(pk=order.pk).exists():
                break
            following.refresh(run_id)
    return True


def try_at_once(run: Run) -> None:
    """The first attempt, while the user waits. If it has to wait or is cut short, the sweep goes on."""
    order = Order.objects.filter(experiment=run.pk).last()
    assert order
    deadline = time.monotonic() + RETRY_SECONDS
    while not carry_out(run.pk) and time.monotonic() < deadline:
        time.sleep(0.1)
    order.refresh_from_db()
    if order.error and not order.due_at:
        raise ERROR_TYPES[order.error_type](order.error)


def wake(run_id: int) -> None:
    nudge(Queue.CONTROL, "famou.orders", run_id)


def sweep() -> None:
    held = leases.held_names(LEASES)
    for run_id in set(Order.objects.filter(due_at__lte=timezone.now()).values_list("experiment", flat=True)):
        if f"{LEASES}{run_id}" not in held:
            wake(run_id)


def mark_cancelled(recorder: Recorder) -> None:
    if not recorder.run.ended_at:
        recorder.set_state(RunState.CANCELLED, "Cancelled.")
