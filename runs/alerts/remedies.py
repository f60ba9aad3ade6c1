"""What to do about an alert."""

from dataclasses import dataclass

from django.urls import reverse

from runs.alerts.models import Alert, Kind
from runs.registries import allowed_actions

_ACTIONS = {  # the first that the run's backend allows is offered
    Kind.FAILED: ("replace-key", "resume"),
    Kind.BUDGET: ("continue", "resume"),
    Kind.EXPIRING: ("resume",),
}
_PAGES = {
    Kind.FAILED: "See why",
    Kind.STALLED: "Look into it",
    Kind.DEAD_EVALUATOR: "Get it going",
    Kind.LOW_CREDITS: "Top up",
}


@dataclass(frozen=True)
class Remedy:
    label: str
    path: str
    action: str = ""
    """The run's action that it stands for."""
    at_once: bool = False
    """Whether one press does it, with no form and no question."""


def remedy_for(alert: Alert, *, may_act: bool) -> Remedy:
    """Makes no query beyond the alert's run."""
    kind = Kind(alert.kind)
    allowed = allowed_actions(alert.run) if alert.run and may_act else {}
    for name in _ACTIONS.get(kind, ()):
        if action := allowed.get(name):
            path = reverse("run-action", args=[alert.run_id, name])
            return Remedy(action.label, path, name, not action.asks_first)
    return Remedy(_PAGES.get(kind, "Open") if may_act else "Open", alert.path)
