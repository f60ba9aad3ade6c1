"""Saying why an evaluation waits, when it needs a label that no worker has."""

from fleet import jobs
from fleet.models import Evaluator
from portal.errors import InvalidArgumentError
from runs.models import Event, Level
from runs.recorder import recording


def obstacle(evaluator: Evaluator) -> str:
    """Empty if there is none."""
    label = evaluator.worker_label
    return _reason(label) if label and label not in jobs.offered_labels() else ""


def sweep() -> None:
    """Tell each stalled run once, in its log."""
    for label in _wanted_in_vain():
        stalled = jobs.waiting().filter(evaluator__worker_label=label).exclude(search=None)
        for run_id in set(stalled.values_list("search", flat=True)):
            last = Event.objects.filter(run=run_id).last()
            if not last or last.message != _reason(label):
                with recording(run_id) as recorder:
                    recorder.log(_reason(label), Level.WARNING)


def check() -> str:
    if wanted := _wanted_in_vain():
        raise InvalidArgumentError(" ".join(map(_reason, sorted(wanted))))
    return "No evaluation waits for a label that no worker has."


def _wanted_in_vain() -> set[str]:
    wanted = jobs.wanted_labels()
    return wanted and wanted - jobs.offered_labels()


def _reason(label: str) -> str:
    return f"Waiting for a worker labelled {label}. None listens: start `skerry worker --labels {label}`."
