"""How an evaluator is doing, judged by its lease and by what the cloud answers, never by a process id."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Any

from django.db.models import Count, Max, Min, Q
from django.utils import timezone

from experiments.famou import configs
from experiments.famou.models import Hybrid, Place
from portal import leases
from portal.errors import AuthError, NotAllowedError
from portal.templatetags.portal import rough_duration
from runs.models import ENDED, RunState

REPEATED = 3


class State(StrEnum):
    NOT_STARTED = "not started"
    IDLE = "idle"
    WORKING = "working"
    DEAD = "dead"
    AUTHENTICATION_FAILURE = "authentication failure"
    UPLOAD_FAILURE = "repeated upload failure"
    OUT_OF_TOUCH = "out of touch"
    FINISHED = "finished"


@dataclass(frozen=True)
class Health:
    hybrid: Hybrid
    state: State
    evaluating: int
    undelivered: int
    gives_up_at: datetime | None

    @property
    def command(self) -> str | None:
        return f"skerry evaluator {self.hybrid.pk} --folder DIR" if self.hybrid.place == Place.HERE else None

    @property
    def seconds_left(self) -> float | None:
        return (
            None if self.gives_up_at is None else max(0, (self.gives_up_at - timezone.now()).total_seconds())
        )

    @property
    def warning(self) -> str:
        hybrid, left = self.hybrid, self.seconds_left
        deadline = "" if left is None else f" Famou gives up in about {rough_duration(left)}."
        match self.state:
            case State.NOT_STARTED | State.DEAD if self.command:
                need = "The evaluator is not running." if hybrid.tested else "The local test has yet to pass."
                adopted = " Stop any famou-ctl evaluator first." * (hybrid.evaluator_id is None)
                return f"{need}{deadline}{adopted} Where the folder is, run: {self.command}"
            case State.DEAD:
                paused = hybrid.experiment.run.state == RunState.PAUSED
                return (
                    f"The evaluator has stopped. The portal starts it again{' on resume' * paused}.{deadline}"
                )
            case State.AUTHENTICATION_FAILURE | State.OUT_OF_TOUCH:
                return f"The evaluator cannot get work. {hybrid.trouble}{deadline}"
            case State.UPLOAD_FAILURE:
                return (
                    f"Famou keeps refusing results. They are stored, and are sent until accepted.{deadline}"
                )
        return ""

    def as_document(self) -> dict[str, Any]:
        return {
            "health": self.state.value,
            "runs_on": self.hybrid.place,
            "command": self.command,
            "max_concurrent": self.hybrid.max_concurrent,
            "evaluating": self.evaluating,
            "undelivered": self.undelivered,
            "heard_at": self.hybrid.heard_at,
            "seconds_left": self.seconds_left,
            **(configs.timeouts(document) if (document := self.hybrid.experiment.document) else {}),
        }


def of(hybrid: Hybrid) -> Health:
    experiment = hybrid.experiment
    tasks = hybrid.tasks.filter(due_at__isnull=False).aggregate(
        evaluating=Count("pk", filter=Q(status="")),
        undelivered=Count("pk", filter=~Q(status="")),
        failures=Max("failures", filter=~Q(status=""), default=0),
        oldest=Min("assigned_at"),
    )
    if experiment.run.state in ENDED:
        return Health(hybrid, State.FINISHED, 0, tasks["undelivered"], None)
    if hybrid.lease_name not in leases.held_names(hybrid.lease_name):
        state = State.DEAD if hybrid.starts else State.NOT_STARTED
    elif hybrid.trouble_type in (AuthError.error_type, NotAllowedError.error_type):
        state = State.AUTHENTICATION_FAILURE
    elif tasks["failures"] >= REPEATED:
        state = State.UPLOAD_FAILURE
    elif hybrid.trouble_type:
        state = State.OUT_OF_TOUCH
    else:
        state = State.WORKING if tasks["evaluating"] else State.IDLE
    deadlines = []
    if experiment.exp_id and experiment.document:  # an adopted experiment's timeouts are unknown
        hours = configs.timeouts(experiment.document)
        heard_at = hybrid.heard_at or experiment.run.created_at
        deadlines.append(heard_at + timedelta(hours=hours["heartbeat_wait_hours"]))
        if tasks["oldest"]:
            deadlines.append(tasks["oldest"] + timedelta(hours=hours["evaluation_wait_hours"]))
    return Health(hybrid, state, tasks["evaluating"], tasks["undelivered"], min(deadlines, default=None))
