"""Launching an experiment on the team's own workers."""

import secrets
from typing import Any

from django import forms
from django.db import transaction

from experiments.config import FleetOptions
from experiments.launchers import Launcher, LaunchPageForm
from experiments.models import Version
from fleet import services, serving
from fleet.engine import blocks
from fleet.forms import (
    MOST_CANDIDATES,
    RARE_CAPS,
    CapsForm,
    ModelForm,
    caps_with,
    model_choices,
    read_model_choice,
)
from fleet.plan import Caps, Plan
from portal.errors import InvalidArgumentError
from portal.forms import NamesField
from portal.models import User
from portal.previews import Preview
from portal.prices import PricesField
from runs.models import Run

MOST_MODELS = 20
_AS_IN_THE_CONFIG = {
    *("max_tokens", "model_timeout_seconds", "examples", "migration_interval"),
    *("edits", "repairs", "features", "restart_after", "layout_matters"),
}


class SizeForm(forms.Form):
    max_candidates = forms.IntegerField(
        required=False,
        min_value=1,
        max_value=MOST_CANDIDATES,
        label="Candidates",
        help_text="Proposals to make. Default: as in the config.",
    )
    concurrency = forms.IntegerField(
        required=False, min_value=1, max_value=1024, help_text="Model calls at once."
    )


class RunForm(SizeForm):
    other_models = NamesField(
        required=False, help_text="Separated by commas. Calls go to whichever gains most for its cost."
    )
    seed = forms.IntegerField(
        required=False,
        min_value=0,
        max_value=2**31 - 1,
        label="Random seed",
        help_text="At concurrency 1, the same seed and the same replies give the same run.",
    )


class OptionsForm(ModelForm, CapsForm, RunForm):
    prices = PricesField("For a key of your own.")


class PageForm(LaunchPageForm, CapsForm, RunForm):
    model = forms.ChoiceField(help_text="For a language model, add a connection and press Test on it.")

    field_order = ["name", "model", "max_candidates", "max_cost", "concurrency"]
    folded = {"other_models", "seed", "start_from", *RARE_CAPS}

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
            "other_models": config.skerry.other_models,
            **config.skerry.model_dump(include={"seed", *Caps.model_fields}),
        }
        self.fields["max_candidates"].help_text = (
            f"Each is one model call, as in {config.tool}."
            if config.tool
            else f"max_iterations {evolve.max_iterations:,} times num_islands {evolve.num_islands} "
            f"comes to {config.candidates:,} candidates. Each is one model call."
        )

    def options(self) -> dict[str, Any]:
        return super().options() | read_model_choice(self.cleaned_data["model"])


def _plan(actor: User, version: Version, options: dict[str, Any]) -> tuple[Plan, int]:
    config, defaults = version.config, version.config.skerry
    where = {name: value for name, value in options.items() if name in ModelForm.base_fields}
    first, others = where.pop("model", ""), options.get("other_models") or []
    names = [first, *others] if first else [defaults.model or "", *(others or defaults.other_models)]
    if len(names) > MOST_MODELS:
        raise InvalidArgumentError(f"A run can have at most {MOST_MODELS} models.")
    team, prices = version.experiment.team, options.get("prices") or {}
    models = serving.choose_models(actor=actor, team=team, names=names, prices=prices, **where)
    random_seeds = (options.get("seed"), defaults.seed, secrets.randbelow(2**31))
    system_message, seeds = config.prompt, options["seeds"] or [version.seed]
    plan = Plan(
        **defaults.model_dump(include=_AS_IN_THE_CONFIG),
        system_message=system_message,
        filename=config.initial_program,
        seeds=seeds,
        models=[model.model_copy(update={"temperature": defaults.temperature}) for model in models],
        concurrency=options.get("concurrency") or defaults.concurrency,
        caps=caps_with(Caps(**defaults.model_dump(include=set(Caps.model_fields))), options),
        random_seed=next(seed for seed in random_seeds if seed is not None),
        islands=config.evolve_config.num_islands,
        population_size=config.evolve_config.population_size,
        prompt_characters=_prompt_budget(defaults, system_message, seeds),
    )
    for files in seeds:
        blocks.require_paired(files)
    serving.require_prices(team, plan)
    return plan, options.get("max_candidates") or config.candidates


def _prompt_budget(options: FleetOptions, system_message: str, seeds: list[dict[str, str]]) -> int:
    """The parent is never cut, so the default grows with a large one."""
    needed = len(system_message) + max(sum(map(len, files.values())) for files in seeds)
    if "prompt_characters" not in options.model_fields_set:
        return max(options.prompt_characters, 3 * needed)
    if needed > options.prompt_characters:
        raise InvalidArgumentError(
            f"The prompt and the program have {needed:,} characters, "
            f"and skerry.prompt_characters allows {options.prompt_characters:,}."
        )
    return options.prompt_characters


@transaction.atomic
def _preview(actor: User, version: Version, name: str, options: dict[str, Any]) -> Preview:
    version.require_evaluator()
    plan, budget = _plan(actor, version, options)
    address = serving.address_of(plan.models[0])
    transaction.set_rollback(True)  # a dry run keeps no key
    shown = plan.model_dump(include={"islands", "population_size", "concurrency"})
    caps = plan.caps.model_dump(exclude_none=True)
    facts = {"candidates": budget, "address": address, "model": ", ".join(plan.labels), **shown, **caps}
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
