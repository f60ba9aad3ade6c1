"""The fleet as a backend: what can be done to its runs, and what there is to say about them."""

from django.urls import reverse

from fleet import services
from fleet.forms import ContinueForm
from fleet.models import Search
from fleet.providers.base import providers
from runs.models import ACTIVE, Run, RunState
from runs.registries import Action, Backend, Fact

FLEET = Backend(
    label="Fleet",
    actions={
        "pause": Action("Pause", ACTIVE, services.pause),
        "resume": Action("Resume", {RunState.PAUSED, RunState.FAILED}, services.resume),
        "cancel": Action("Cancel", {*ACTIVE, RunState.PAUSED}, services.cancel),
        "continue": Action(
            "Continue", {RunState.COMPLETED, RunState.CANCELLED}, services.extend, ContinueForm
        ),
    },
)


def describe(run: Run) -> list[Fact]:
    searches = Search.objects.select_related("connection", "evaluator__grant").defer("evaluator__files")
    search = searches.filter(run=run).first()
    if search is None:
        return []
    plan, provider = search.plan, providers.get(search.plan.provider)
    where = search.connection.address if search.connection else provider.label if provider else plan.provider
    return [
        Fact("Model", f"{plan.model} ({where})"),
        Fact("Population", f"{plan.population_size:,} on {plan.islands} island{'s' * (plan.islands > 1)}"),
        Fact("Concurrency", str(plan.concurrency)),
        Fact("Random seed", str(plan.random_seed)),
        Fact("Evaluator may use", str(search.evaluator.grant), reverse("sandbox")),
    ]
