"""The fleet as a backend: what can be done to its runs, and what there is to say about them."""

from django.urls import reverse

from fleet import labels, services, serving
from fleet.forms import ContinueForm, KeyForm
from fleet.models import Search
from fleet.plan import Model
from fleet.providers.base import providers
from fleet.steering import actions as steering
from portal.errors import AuthError
from runs.models import ACTIVE, ENDED, Run, RunState
from runs.registries import Action, Backend, Fact, Gauge


def _gauge(run: Run) -> Gauge:
    """A run that has made no call, as with the tuner alone, is known to have cost nothing."""
    return Gauge(spent="" if run.call_count else "nothing")


FLEET = Backend(
    label="Fleet",
    gauge=_gauge,
    actions={
        "pause": Action("Pause", ACTIVE, services.pause),
        "resume": Action("Resume", {RunState.PAUSED, RunState.FAILED}, services.resume),
        "cancel": Action("Cancel", {*ACTIVE, RunState.PAUSED}, services.cancel),
        "continue": Action("Continue", ENDED, services.extend, ContinueForm),
        **steering.ACTIONS,
        "replace-key": Action(
            "Replace the key",
            {RunState.FAILED},
            services.replace_key,
            KeyForm,
            obstacle=lambda run: "" if run.error_type == AuthError.error_type else "no key was refused.",
        ),
    },
)


def describe(run: Run) -> list[Fact]:
    search = (
        Search.objects.select_related("evaluator__grant").defer("evaluator__files").filter(run=run).first()
    )
    if search is None:
        return []
    plan = search.plan
    facts = [Fact("Model", ", ".join(dict.fromkeys(f"{m.label} ({_where(m)})" for m in plan.models)))]
    if plan.population_size:
        islands = f"{plan.islands} island{'s' * (plan.islands > 1)}"
        facts.append(Fact("Population", f"{plan.population_size:,} on {islands}"))
    facts += [Fact("Concurrency", str(plan.concurrency)), Fact("Random seed", str(plan.random_seed))]
    if caps := plan.caps.model_dump(exclude_none=True):
        facts.append(Fact("Stops at", ", ".join(f"{name} {value:,}" for name, value in caps.items())))
    if not search.evaluator.is_remote:
        facts.append(Fact("Evaluator may use", str(search.evaluator.grant), reverse("fleet")))
    if label := search.evaluator.worker_label:
        obstacle = labels.obstacle(search.evaluator) if run.state in ACTIVE else ""
        facts.append(Fact("Evaluated on", obstacle or f"Workers labelled {label}"))
    return facts


def _where(model: Model) -> str:
    provider = providers.get(model.provider)
    return serving.address_of(model) or (provider.label if provider else model.provider)
