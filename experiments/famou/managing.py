"""Pause, resume, continue, cancel and delete: what each records, and how its order is carried out."""

import contextlib
from collections.abc import Callable
from datetime import datetime
from typing import Any

from django.db.models import F
from django.utils import timezone

from experiments.famou import accounts, costs, following, logs, orders, reading
from experiments.famou.hybrid import supervising
from experiments.famou.models import DELETED, CloudExperiment
from experiments.famou.orders import Errand
from experiments.famou.replies import Status
from portal.errors import BackendError, InvalidArgumentError, SkerryError
from portal.models import User
from portal.previews import Preview
from portal.services.connections import require_may_spend
from runs.models import ENDED, Run, RunState
from runs.recorder import Recorder


def ordering(kind: str, *, own_key_only: bool) -> Callable[[Recorder, User, dict[str, Any]], None]:
    """Any member may stop the spending on a teammate's private key, but not add to it or destroy with it."""

    def perform(recorder: Recorder, actor: User, values: dict[str, Any]) -> None:
        if own_key_only:
            require_may_spend(actor, recorder.run.famou.connection)
        orders.place(recorder, kind, **values.get("order", {}))
        recorder.log(f"{actor} asked Famou to {kind} the experiment.")

    return perform


class Pause(Errand, kind="pause"):
    def attempt(self) -> None:
        status = self.status()
        if status.status not in ("PAUSING", "PAUSED") and not self.order.accepted:
            following.require(status, "RUNNING")
            self.send(lambda sdk: sdk.experiment_pause(status.exp_id))
        self.finish("Famou accepted the pause.")


class Resume(Errand, kind="resume"):
    def attempt(self) -> None:
        # Resume and continue are one call, so it must never reach an experiment that has completed.
        status = self.status()
        if not (self.order.accepted or (self.order.sent_at and status.status != "PAUSED")):
            following.require(status, "PAUSED")
            self.be_patient()
            self.send(lambda sdk: sdk.experiment_resume(status.exp_id))
        self.finish("Famou accepted the resume.")


def preview_continue(run: Run, actor: User, values: dict[str, Any]) -> Preview:
    experiment, more = run.famou, values["iterations"]
    require_may_spend(actor, experiment.connection)
    cloud = accounts.cloud_of(experiment)
    status = following.status_for_preview(cloud, experiment, "COMPLETED")
    if not (before := status.max_iterations):
        raise BackendError("Famou does not say how many iterations it had, so the cost cannot be estimated.")
    estimate = costs.of_more_iterations(cloud, experiment, before, before + more)
    return Preview(
        f"Continue {experiment.name} from {before} to {before + more} iterations, "
        f"for {costs.phrase(estimate)}?",
        {"iterations": more, "new_max_iterations": before + more, **costs.affordable(estimate)},
        cloud.warnings,
        {"order": {"iterations": more, "before": _position(status)}},
    )


def extend(recorder: Recorder, actor: User, values: dict[str, Any]) -> None:
    ended_at = recorder.run.ended_at
    order = values["order"] | {"ended_at": ended_at and ended_at.isoformat()}
    ordering("continue", own_key_only=True)(recorder, actor, {"order": order})
    recorder.set_state(RunState.QUEUED, f"Continuing for {values['iterations']} more iterations.")


def _position(status: Status) -> list[Any]:
    return [status.status, status.max_iterations, status.evolution.current_iterations]


class Continue(Errand, kind="continue"):
    def attempt(self) -> None:
        order, status = self.order, self.status()
        if _position(status) == order.details["before"]:
            self.be_patient()
            if order.accepted or order.details.get("updated", status.update_time) != status.update_time:
                raise BackendError(
                    "Famou may have the request, but shows no more iterations. It was not sent again.",
                    final=True,
                )
            self.remember(updated=status.update_time)
            self.send(lambda sdk: sdk.experiment_continue(status.exp_id, order.details["iterations"]))
            status = self.status()
        elif not order.sent_at:
            raise InvalidArgumentError("The experiment has been continued since the preview.")
        word, _, iteration = order.details["before"]
        if (status.status, status.evolution.current_iterations) == (word, iteration):
            self.be_patient()  # the budget may rise before the status moves, and COMPLETED ends the polling
        self.finish("Famou accepted the continuation.")
        supervising.wake(self.experiment.pk)

    def give_up(self, recorder: Recorder, error: SkerryError) -> None:
        super().give_up(recorder, error)
        recorder.set_state(RunState.COMPLETED, "It stays completed.")
        if ended_at := self.order.details.get("ended_at"):  # a new end would be told as news
            recorder.run.ended_at = datetime.fromisoformat(ended_at)


class Cancel(Errand, kind="cancel"):
    def attempt(self) -> None:
        if not self.experiment.exp_id:
            return self.finish("It had not reached Famou.", orders.mark_cancelled)
        status = self.status()
        if following.state_of(status) in ENDED:
            return self.finish(f"Famou says it is {status.status}, so nothing is left to cancel.")
        self.send(lambda sdk: sdk.experiment_cancel(status.exp_id))
        return self.finish("Famou accepted the cancellation.")


class Delete(Errand, kind="delete"):
    def attempt(self) -> None:
        if exp_id := self.experiment.exp_id:
            following.refresh(self.experiment.pk)  # the last chance to keep what the cloud has
            logs.copy([self.experiment])
            with contextlib.suppress(SkerryError):
                reading.manifest(self.experiment.run)
            try:
                self.send(lambda sdk: sdk.experiment_delete(exp_id))
            except SkerryError as error:
                if "experiment not found" not in str(error).lower():
                    raise
        over = dict.fromkeys(("due_at", "log_due_at", "out_of_touch_since", "cancelled_at"))
        self.finish("Deleted on Famou. The run stays in Skerry.", _mark_deleted, **over)


def _mark_deleted(recorder: Recorder) -> None:
    orders.mark_cancelled(recorder)
    recorder.run.backend_status = DELETED


def ask_for_refresh(recorder: Recorder, actor: User, values: dict[str, Any]) -> None:
    created = CloudExperiment.objects.filter(pk=recorder.run.pk).exclude(exp_id="")
    created.update(due_at=timezone.now(), board_read_at="", epoch=F("epoch") + 1)


def refresh(run: Run) -> None:
    if error := following.refresh(run.pk).error:
        raise error
