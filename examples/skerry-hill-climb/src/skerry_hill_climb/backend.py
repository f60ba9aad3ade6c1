"""A backend that looks for the x nearest to PEAK, with no model."""

import random
from typing import Any

from django import forms
from django.db import transaction

from portal.celery import Queue, nudge
from portal.models import Role, User
from portal.services.access import choose_team
from runs.models import ACTIVE, Candidate, Evaluation, Run, RunState
from runs.recorder import NewCandidate, Recorder, recording
from runs.registries import Action, Backend
from runs.services import create_run

NAME = "hill-climb"
PEAK = 7.0
STEPS_AT_ONCE = 20


class ClimbForm(forms.Form):
    name = forms.CharField(max_length=120, initial="A climb")
    steps = forms.IntegerField(min_value=1, max_value=100_000, initial=100)
    team = forms.CharField(required=False)


@transaction.atomic
def launch(*, actor: User, name: str, steps: int, team: str) -> Run:
    """Records what is wanted. A worker does the rest."""
    chosen = choose_team(actor, Role.MEMBER, team)
    run = create_run(actor=actor, team=chosen, name=name, backend=NAME, planned=steps)
    _wake(run.pk)
    return run


def advance(run_id: int) -> None:
    """Safe to call twice or never: it holds the run's row, and carries on from what is recorded."""
    with recording(run_id) as recorder:
        run = recorder.run
        if run.state not in ACTIVE:
            return
        if run.state == RunState.QUEUED:
            recorder.set_state(RunState.RUNNING, "Climbing.")
        steps_left = (run.planned or 0) - run.candidate_count
        for _ in range(min(STEPS_AT_ONCE, steps_left)):
            recorder.add_candidates([_step(run)])
        if steps_left <= STEPS_AT_ONCE:
            recorder.set_state(RunState.COMPLETED, "All steps are taken.")
        else:
            _wake(run_id)


def _step(run: Run) -> NewCandidate:
    best = run.candidates.filter(number=run.best_number or 0).first()
    x = float(best.source.files["x.txt"]) + random.Random(run.candidate_count).gauss() if best else 0.0
    score = -((x - PEAK) ** 2)
    candidate = Candidate(
        score=score, origin="step" if best else "seed", parents=[best.number] if best else []
    )
    return NewCandidate(
        candidate, {"x.txt": repr(x)}, [Evaluation(score=score, valid=True, metrics={"x": x})]
    )


def sweep() -> None:
    """Picks up the runs whose message was lost."""
    for run_id in Run.objects.filter(backend=NAME, state__in=ACTIVE).values_list("pk", flat=True):
        _wake(run_id)


def _wake(run_id: int) -> None:
    nudge(Queue.CONTROL, "hill_climb.advance", run_id)


def _cancel(recorder: Recorder, actor: User, values: dict[str, Any]) -> None:
    recorder.set_state(RunState.CANCELLED, f"Cancelled by {actor}.")


BACKEND = Backend("Hill climb", {"cancel": Action("Cancel", ACTIVE, _cancel)})
