from typing import Any

from django.db import transaction

from experiments import services as experiments
from experiments.groups.forms import MOST_RUNS, USUAL_SEEDS
from experiments.groups.models import Group
from experiments.launchers import launchers
from experiments.models import Version
from portal.errors import InvalidArgumentError
from portal.models import User
from portal.previews import Preview
from portal.services.access import audit


def preview(*, actor: User, version: Version, values: dict[str, Any]) -> Preview:
    count = len(values["models"]) * (values["seeds"] or USUAL_SEEDS)
    if not 2 <= count <= MOST_RUNS:
        raise InvalidArgumentError(
            f"A group has 2 to {MOST_RUNS} runs, and these models and seeds make {count}."
        )
    each = [
        experiments.preview(
            actor=actor, version=version, launcher=launchers["fleet"], name="", options=options
        )
        for options in (_options(values, model, 0) for model in values["models"])
    ]
    shared = {name: value for name, value in each[0].facts.items() if name not in {"model", "address"}}
    return Preview(
        f"Launch {count} runs of {shared['candidates']:,} candidates each?",
        {"runs": count, "models": values["models"], **shared},
        each[0].warnings,
    )


def launch(*, actor: User, version: Version, values: dict[str, Any], confirmed: bool | str) -> Group:
    """Every model gets the same random seeds."""
    preview(actor=actor, version=version, values=values).require_yes(
        {**values, "version": version.pk}, confirmed
    )
    with transaction.atomic():
        group = version.experiment.groups.create(name=values["name"] or version.experiment.name)
        for model in values["models"]:
            for seed in range(1, 1 + (values["seeds"] or USUAL_SEEDS)):
                run = experiments.launch(
                    actor=actor,
                    version=version,
                    launcher=launchers["fleet"],
                    name=f"{group.name}: {model}, seed {seed}",
                    options=_options(values, model, seed),
                )
                group.members.create(run=run, model=model, seed=seed)
        audit(actor, "group.launch", group, team=version.experiment.team)
    return group


def _options(values: dict[str, Any], model: str, seed: int) -> dict[str, Any]:
    options = {name: value for name, value in values.items() if name not in {"name", "models", "seeds"}}
    return {**options, "model": model, "seed": seed}
