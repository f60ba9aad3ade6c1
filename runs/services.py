from typing import Any

from django.db import transaction
from django.forms import PasswordInput

from portal.errors import InvalidArgumentError
from portal.models import Role, Team, User
from portal.previews import Preview
from portal.services.access import audit, require_role
from portal.text import shorten
from runs.alerts.models import Watch
from runs.models import Run
from runs.recorder import recording
from runs.registries import Action, backend_of


@transaction.atomic
def create_run(
    *, actor: User, team: Team, name: str, backend: str, planned: int | None, adopted: bool = False
) -> Run:
    """The end of one that is `adopted` from elsewhere is news only if it is first seen at work."""
    require_role(actor, team, Role.MEMBER)
    run = Run.objects.create(team=team, name=name, backend=backend, planned=planned, created_by=actor)
    if not adopted:
        Watch.objects.create(run=run)
    audit(actor, "run.launch", _label(run), team=team, detail=backend)
    return run


def find_action(*, actor: User, run: Run, name: str) -> Action:
    """The action, if this user may take it on the run as it stands."""
    require_role(actor, run.team, Role.MEMBER)
    backend = backend_of(run)
    if name not in backend.actions:
        raise InvalidArgumentError(f"A {backend.label} run has no action {name!r}.")
    action = backend.actions[name]
    if run.state not in action.states:
        needed = " or ".join(sorted(action.states))
        raise InvalidArgumentError(f"Cannot {name} run {run.pk}: it is {run.state}, and must be {needed}.")
    if obstacle := action.obstacle(run):
        raise InvalidArgumentError(f"Cannot {name} run {run.pk}: {obstacle}")
    return action


def preview(*, actor: User, run: Run, name: str, values: dict[str, Any]) -> Preview:
    action = find_action(actor=actor, run=run, name=name)
    return action.preview(run, actor, values) if action.preview else Preview(action.question)


def act(*, actor: User, run: Run, name: str, values: dict[str, Any], confirmed: bool | str) -> Run:
    previewed = preview(actor=actor, run=run, name=name, values=values)
    previewed.require_yes(values, confirmed)
    with recording(run.pk) as recorder:
        action = find_action(actor=actor, run=recorder.run, name=name)
        action.perform(recorder, actor, {**values, **previewed.findings})
        secret = {
            key for key, field in action.form.base_fields.items() if isinstance(field.widget, PasswordInput)
        }
        detail = ", ".join(f"{k}: {v}" for k, v in values.items() if v is not None and k not in secret)
        audit(actor, f"run.{name}", _label(run), team=run.team, detail=shorten(detail, 1000))
    action.then(recorder.run)
    return Run.objects.filter(pk=run.pk).first() or recorder.run


def _label(run: Run) -> str:
    return f"run {run.pk} ({run.name})"
