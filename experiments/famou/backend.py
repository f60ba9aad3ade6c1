"""Famou as a backend: how it launches, and what can be done to its runs in which state."""

from experiments.famou import (
    alerting,
    following,
    forms,
    logs,
    managing,
    orders,
    reading,
    submitting,
    updating,
)
from experiments.famou.hybrid import supervising
from experiments.famou.managing import ordering
from experiments.famou.models import DELETED
from experiments.launchers import Launcher
from portal.celery import Queue, nudge
from runs.models import ENDED, Run, RunState
from runs.registries import Action, Backend


def _gone(run: Run) -> str:
    return "it was deleted from Famou." if run.backend_status == DELETED else ""


def _pausing(run: Run) -> str:
    return "Famou is pausing it." if run.backend_status == "PAUSING" else ""


LAUNCHER = Launcher(
    "Famou cloud",
    forms.OptionsForm,
    forms.PageForm,
    submitting.preview,
    submitting.launch,
    submit="Preview",
    test_notes=submitting.test_notes,
)

FAMOU = Backend(
    label="Famou",
    headline=reading.headline,
    gauge=alerting.gauge,
    notices=reading.notices,
    before_log_is_read=logs.before_reading,
    tie_order=lambda run: run.famou.ranking,
    actions={
        "refresh": Action(
            "Refresh", set(RunState), managing.ask_for_refresh, obstacle=_gone, then=managing.refresh
        ),
        "pause": Action(
            "Pause",
            {RunState.RUNNING},
            ordering("pause", own_key_only=False),
            obstacle=_pausing,
            then=orders.try_at_once,
        ),
        "resume": Action(
            "Resume", {RunState.PAUSED}, ordering("resume", own_key_only=True), then=orders.try_at_once
        ),
        "update": Action(
            "Update",
            {RunState.RUNNING, RunState.PAUSED},
            ordering("update", own_key_only=True),
            forms.UpdateForm,
            preview=updating.preview,
            initial=lambda run: {"max_iterations": run.famou.max_iterations, "prompt": run.famou.prompt},
            obstacle=_pausing,
            then=orders.try_at_once,
        ),
        "continue": Action(
            "Continue",
            {RunState.COMPLETED},
            managing.extend,
            forms.ContinueForm,
            preview=managing.preview_continue,
            obstacle=_gone,
            then=orders.try_at_once,
        ),
        "cancel": Action(
            "Cancel",
            set(RunState) - ENDED,
            ordering("cancel", own_key_only=False),
            question="Cancel this experiment on Famou? It cannot be resumed or continued afterwards.",
            then=orders.try_at_once,
        ),
        "delete": Action(
            "Delete on Famou",
            set(RunState),
            ordering("delete", own_key_only=True),
            question="Delete this experiment on Famou for good? Skerry keeps the run and its candidates.",
            obstacle=_gone,
            then=orders.try_at_once,
        ),
    },
)


def sweep() -> None:
    if following.due().exists():
        nudge(Queue.CONTROL, "famou.poll")
    orders.sweep()
    supervising.sweep()
    logs.sweep()
