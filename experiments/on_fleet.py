"""Launching an experiment on the team's own workers."""

import secrets
from typing import Any

from django import forms
from django.db import transaction

from experiments.launchers import Launcher, LaunchPageForm
from experiments.models import Version
from fleet import services
from fleet.forms import MOST_CANDIDATES, ModelForm, model_choices, read_model_choice
from fleet.plan import Plan
from portal.models import User
from portal.previews import Preview
from runs.models import Run


class SizeForm(forms.Form):
    max_candidates = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=MOST_CANDIDATES,
        label="Candidates",
        help_text="Proposals to make.",
    )
    concurrency = forms.IntegerField(
        required=False, min_value=1, max_value=1024, help_text="Model calls at once."
    )
    seed = forms.IntegerField(
        required=False,
        min_value=0,
        max_value=2**31 - 1,
        label="Random seed",
        help_text="At concurrency 1, the same seed and the same replies give the same run.",
    )


class OptionsForm(ModelForm, SizeForm):
    pass


class PageForm(LaunchPageForm, SizeForm):
    model = forms.ChoiceField(help_text="For a language model, add a connection and press Test on it.")

    field_order = ["name", "model"]

    def __init__(self, *args: Any, version: Version, **kwargs: Any) -> None:
        super().__init__(*args, version=version, **kwargs)
        config, evolve = version.config, version.config.evolve_config
        model = self.fields["model"]
        assert isinstance(model, forms.ChoiceField)
        model.choices = groups = model_choices(version.experiment.team)
        values = [value for _, group in groups[1:] for value, _ in group]
        model.initial = next((v for v in values if read_model_choice(v)["model"] == config.skerry.model), "")
        self.initial = {
            "max_candidates": config.candidates,
            "concurrency": config.skerry.concurrency,
            "seed": config.skerry.seed,
        }
        self.fields["max_candidates"].help_text = (
            f"max_iterations {evolve.max_iterations:,} times num_islands {evolve.num_islands} "
            f"comes to {config.candidates:,} candidates. Each is one model call."
        )

    def options(self) -> dict[str, Any]:
        return super().options() | read_model_choice(self.cleaned_data["model"])


def _plan(actor: User, version: Version, options: dict[str, Any]) -> tuple[Plan, int]:
    config, defaults = version.config, version.config.skerry
    where = {name: value for name, value in options.items() if name in ModelForm.base_fields}
    where["model"] = where.get("model") or defaults.model or ""
    model = services.choose_model(actor=actor, team=version.experiment.team, **where)
    seeds = (options.get("seed"), defaults.seed, secrets.randbelow(2**31))
    plan = Plan(
        system_message=version.text(config.system_message),
        filename=config.initial_program,
        seeds=[version.text(config.initial_program)],
        models=[model.model_copy(update={"temperature": defaults.temperature})],
        max_tokens=defaults.max_tokens,
        model_timeout_seconds=defaults.model_timeout_seconds,
        concurrency=options.get("concurrency") or defaults.concurrency,
        random_seed=next(seed for seed in seeds if seed is not None),
        islands=config.evolve_config.num_islands,
        population_size=config.evolve_config.population_size,
        examples=defaults.examples,
        migration_interval=defaults.migration_interval,
    )
    return plan, options.get("max_candidates") or config.candidates


@transaction.atomic
def _preview(actor: User, version: Version, name: str, options: dict[str, Any]) -> Preview:
    version.require_evaluator()
    plan, budget = _plan(actor, version, options)
    [model] = plan.models
    address = services.address_of(model)
    transaction.set_rollback(True)  # a dry run keeps no key
    shown = plan.model_dump(include={"islands", "population_size", "concurrency"})
    facts = {"candidates": budget, "address": address, "model": model.name, **shown}
    return Preview(facts=facts, warnings=version.config.warnings)


def _launch(actor: User, version: Version, name: str, options: dict[str, Any]) -> Run:
    plan, budget = _plan(actor, version, options)
    return services.launch(
        actor=actor,
        team=version.experiment.team,
        name=name,
        evaluator=version.evaluator,
        plan=plan,
        budget=budget,
    )


ON_FLEET = Launcher("Our own workers", OptionsForm, PageForm, _preview, _launch)
