from collections.abc import Sequence

from django.db import transaction

from portal.celery import Queue, nudge
from portal.errors import InvalidArgumentError, NotAllowedError
from portal.models import Role, User
from portal.previews import Preview
from portal.services.access import audit, has_role, require_role
from portal.text import shorten
from runs.models import ACTIVE, Run
from runs.recorder import recording
from runs.registries import allowed_actions
from runs.upkeep.parts import parts_in


@transaction.atomic
def set_archived(*, actor: User, run: Run, archived: bool) -> None:
    """An archived run is left out of the list, and is otherwise as it was."""
    require_role(actor, run.team, Role.MEMBER)
    with recording(run.pk) as recorder:
        if archived and recorder.run.state in ACTIVE:
            raise InvalidArgumentError(f"Cannot archive run {run.pk}: it is {recorder.run.state}.")
        recorder.run.archived = archived
    audit(actor, "run.archive" if archived else "run.unarchive", _label(run), team=run.team)


def preview_deletion(*, actor: User, runs: Sequence[Run]) -> Preview:
    for run in runs:
        _require_deletable(actor, run)
    what = _label(runs[0]) if len(runs) == 1 else f"these {len(runs)} runs"
    return Preview(
        f"Delete {what} for good, with every candidate, model call, note and file?",
        {"runs": [_label(run) for run in runs], "candidates": sum(run.candidate_count for run in runs)},
        [text for run in runs for part in parts_in(run) if (text := part.warning(run))],
    )


def delete_runs(*, actor: User, runs: Sequence[Run], confirmed: bool | str) -> None:
    """All or none. They are gone for everyone at once, and a worker removes their rows."""
    ids = sorted({run.pk for run in runs})
    preview_deletion(actor=actor, runs=runs).require_yes({"runs": ids}, confirmed)
    with transaction.atomic():
        for pk in ids:
            with recording(pk) as recorder:
                run = recorder.run
                _require_deletable(actor, run)
                for part in parts_in(run):
                    part.detach(run)
                run.deleted = True
            audit(
                actor, "run.remove", _label(run), team=run.team, detail=f"{run.candidate_count:,} candidates"
            )
        nudge(Queue.INGEST, "runs.purge")


def _require_deletable(actor: User, run: Run) -> None:
    if not has_role(actor, run.team, Role.MEMBER if run.created_by_id == actor.pk else Role.OWNER):
        raise NotAllowedError(f"Only the member who started run {run.pk}, or an owner, may delete it.")
    parts = parts_in(run)
    obstacles = [part.obstacle(run) for part in parts]
    if "cancel" in allowed_actions(run) and not any(part.is_beyond_reach(run) for part in parts):
        obstacles.append(f"it is {run.state}. Cancel it first.")
    if obstacle := next(filter(None, obstacles), ""):
        raise InvalidArgumentError(f"Cannot delete run {run.pk}: {obstacle}")


def _label(run: Run) -> str:
    return f"run {run.pk} ({shorten(run.name, 200)})"
