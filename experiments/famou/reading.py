"""What pages, the API and the command line show of a Famou run."""

import mimetypes
import posixpath
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from io import BytesIO
from typing import Any

import httpx
from django.db.models import QuerySet
from django.http import FileResponse
from django.utils import timezone

from experiments.famou import accounts, following, logs, orders, replies
from experiments.famou.cloud import Cloud
from experiments.famou.hybrid import health
from experiments.famou.models import BACKEND, DELETED, CloudExperiment
from portal.downloads import attachment
from portal.errors import BackendError, InvalidArgumentError, SkerryError
from portal.limits import MB, Limit
from portal.prepared import prepared
from portal.templatetags.portal import rough_duration
from runs.models import Run, RunState
from runs.recorder import recording
from runs.registries import Fact

REPORT_BYTES = Limit("SKERRY_MAX_REPORT_BYTES", 200 * MB, "bytes")
OVERDUE = timedelta(minutes=2)
_REPORTED = (
    *("exp_id", "address", "iteration", "max_iterations", "progress", "stage", "stage_status", "message"),
    *("used_credits", "refunded_credits", "cancelled_at", "out_of_touch_since", "trouble", "trouble_type"),
)


def experiment_of(run: Run) -> CloudExperiment:
    if run.backend != BACKEND:
        raise InvalidArgumentError(f"Run {run.pk} is not a Famou run.")
    return following.experiments().get(pk=run.pk)


def status(run: Run) -> dict[str, Any]:
    experiment = experiment_of(run)
    hybrid = getattr(experiment, "hybrid", None)
    return {
        "cloud_name": experiment.name,
        "mode": "hybrid" if hybrid else "normal",
        "status": run.backend_status,
        **{name: getattr(experiment, name) for name in _REPORTED},
        "evaluator": hybrid and health.of(hybrid).as_document(),
    }


def facts(run: Run) -> list[Fact]:
    if run.backend != BACKEND:
        return []
    now = status(run)
    shown = {
        "Cloud name": now["cloud_name"],
        "Cloud id": now["exp_id"],
        "Mode": now["mode"],
        "Status": now["status"],
        "Iteration": now["iteration"],
        "Maximum iteration": now["max_iterations"],
        "Stage": now["stage"],
        "Stage status": now["stage_status"],
        "Stage progress": None if now["progress"] is None else f"{now['progress']:.0%}",
        "Message": now["message"],
        "Credits used": _credits(now["used_credits"]),
        "Credits refunded": _credits(now["refunded_credits"]),
        "Evaluator": now["evaluator"] and now["evaluator"]["health"],
    }
    return [Fact(name, str(value)) for name, value in shown.items() if value not in (None, "")]


def _credits(amount: float | None) -> str | None:
    return None if amount is None else f"{amount:,.15g}"


@prepared
def figures_of(run_id: int) -> QuerySet[CloudExperiment]:
    """Alerts ask for these each time that any run changes."""
    return CloudExperiment.objects.filter(pk=run_id).only("iteration", "max_iterations", "used_credits")


def headline(run: Run) -> str:
    [experiment] = figures_of(run.pk)
    if experiment.iteration is None or not experiment.max_iterations:
        return ""
    return f"Iteration {experiment.iteration:,} of {experiment.max_iterations:,}"


def notices(run: Run) -> list[str]:
    experiment, said = experiment_of(run), []
    if since := experiment.out_of_touch_since:
        said.append(f"Out of touch since {moment(since)}, so this may be out of date. {experiment.trouble}")
    elif experiment.due_at and experiment.due_at < timezone.now() - OVERDUE:
        said.append(
            f"No worker has asked Famou since about {moment(experiment.due_at)}, so this may be out of date."
        )
    if run.state == RunState.PAUSED and (at := experiment.cancelled_at):
        left = rough_duration((at - timezone.now()).total_seconds())
        said.append(f"Unless it is resumed, Famou cancels this experiment at about {moment(at)}, in {left}.")
    if run.state == RunState.RUNNING and (experiment.stage, experiment.stage_status) == (
        "EVOLVE",
        "COMPLETED",
    ):
        said.append(
            "Evolution is complete. Famou may keep it RUNNING until you generate the report on its website."
        )
    for order in orders.still_open().filter(experiment=experiment):
        if order.error or order.kind != "create":
            said.append(f"Waiting for Famou to {order.kind} the experiment. {order.error}".strip())
    if hasattr(experiment, "hybrid") and (warning := health.of(experiment.hybrid).warning):
        said.append(warning)
    return said


def moment(at: datetime) -> str:
    return f"{timezone.localtime(at):%Y-%m-%d %H:%M %Z}"


def _on_the_cloud(run: Run) -> CloudExperiment:
    experiment = experiment_of(run)
    if not experiment.exp_id or run.backend_status == DELETED:
        raise InvalidArgumentError(
            f"Run {run.pk} {'was deleted from' if experiment.exp_id else 'is not on'} Famou."
        )
    return experiment


@contextmanager
def _asking(experiment: CloudExperiment) -> Iterator[Cloud]:
    """Warnings that come with the answers go to the run's log."""
    cloud = accounts.cloud_of(experiment)
    yield cloud
    if cloud.warnings:
        with recording(experiment.pk) as recorder:
            following.pass_on(recorder, cloud.warnings)


def leaderboard(run: Run, top: int | None = None) -> list[dict[str, Any]]:
    """As the cloud has it now. No code is downloaded."""
    experiment = _on_the_cloud(run)
    with _asking(experiment) as cloud:
        rows = cloud.leaderboard(experiment.exp_id, top or 20)
    return [
        {
            "rank": place,
            "score": row.combined_score,
            **row.model_dump(include={"generation", "island_id", "node_id", "status"}),
        }
        for place, row in enumerate(rows, 1)
    ]


def manifest(run: Run) -> dict[str, Any]:
    """The cloud's list of the uploaded files, or where it cannot be had, the last one known."""
    experiment, warnings = experiment_of(run), []
    if not experiment.file_id:
        warnings.append("The experiment is not on Famou. These are the files chosen for it.")
    else:
        try:
            with _asking(experiment) as cloud:
                package = cloud.package(experiment.file_id)
        except SkerryError as error:
            if not experiment.manifest:
                raise
            warnings.append(f"This is the last list that Skerry saw. {error}")
        else:
            experiment.manifest = [file.model_dump() for file in package.files]
            experiment.save(update_fields=["manifest"])
    return {"file_id": experiment.file_id, "files": experiment.manifest, "warnings": warnings}


def report(run: Run) -> FileResponse:
    """Named for the format that it comes in."""
    experiment = _on_the_cloud(run)
    with _asking(experiment) as cloud:
        url = cloud.ask(replies.Report, lambda sdk: sdk.experiment_report(experiment.exp_id)).url
    if not url:
        raise BackendError(
            "Famou has no report for this experiment yet. It may need generating on Famou's website."
        )
    content, media_type = cloud.download(url, REPORT_BYTES)
    stated = media_type != "application/octet-stream" and mimetypes.guess_extension(media_type)
    name = f"run{run.pk}_report{stated or posixpath.splitext(httpx.URL(url).path)[1][:10]}"
    return attachment(BytesIO(content), name)


def log_file(run: Run) -> FileResponse:
    experiment_of(run)
    logs.before_reading(run)
    lines = (f"{e.at:%Y-%m-%dT%H:%M:%SZ} {e.level:7} {e.message}\n" for e in run.events.iterator())
    return attachment(BytesIO("".join(lines).encode()), f"run{run.pk}.log")
