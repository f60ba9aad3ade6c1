"""The `ideasearch` blueprint's parameters, and what must hold before a launch. The station checks little."""

import json
from typing import Any

from fleet.providers.base import providers
from fleet.serving import credentials_of
from ideasearch.magnus.station import Blueprint, NotFoundError, Parameter, Station
from ideasearch.recipe import SEPARATOR, SEPARATOR_LINE, Recipe, is_indented_block
from portal.errors import InvalidArgumentError

SEARCH = "ideasearch"
TASK_NAME = "[Blueprint] IdeaSearch"
DEMO_EVALUATOR = "ideasearch-demo-eval"
# A text travels as hex in one command argument, and Linux allows one 128 KiB.
TEXT_BYTES = 65_000


def check_search(station: Station, recipe: Recipe) -> None:
    for model in recipe.models:
        if not providers.named(model.provider).connection_kind:
            raise InvalidArgumentError(
                f"{model.label} runs only on the fleet. A station needs a language model."
            )
    if not recipe.evaluator_blueprint_id:
        raise InvalidArgumentError(
            "A station scores with a blueprint. Choose one (--evaluator_blueprint_id), or make one from "
            "your Python evaluator (`skerry search register`)."
        )
    parameters(recipe, search_schema(station))
    check_evaluator(station, recipe.evaluator_blueprint_id)


def search_schema(station: Station) -> dict[str, Parameter]:
    try:
        return station.schema(SEARCH)
    except NotFoundError:
        raise InvalidArgumentError(f"{station.address} has no blueprint {SEARCH!r}.") from None


def check_evaluator(station: Station, blueprint_id: str) -> None:
    try:
        schema = station.schema(blueprint_id)
    except NotFoundError:
        known = ", ".join(blueprint.id for blueprint in evaluators(station)[:20]) or "none"
        raise InvalidArgumentError(
            f"The evaluator blueprint {blueprint_id!r} is not on {station.address}. It has: {known}."
        ) from None
    idea = schema.pop("idea", None)
    if not idea or idea.type != "text" or idea.is_list:
        raise InvalidArgumentError(f"The blueprint {blueprint_id!r} does not take one text named `idea`.")
    if needed := [key for key, parameter in schema.items() if parameter.is_required]:
        raise InvalidArgumentError(
            f"The blueprint {blueprint_id!r} also requires {', '.join(needed)}, but is given only `idea`."
        )


def evaluators(station: Station) -> list[Blueprint]:
    """The blueprints to choose from, the smoke test first."""
    others = [blueprint for blueprint in station.blueprints() if blueprint.id != SEARCH]
    return sorted(others, key=lambda blueprint: (blueprint.id != DEMO_EVALUATOR, blueprint.id))


def harm_to(seed: str) -> str:
    if SEPARATOR_LINE.search(seed):
        return "it holds a --- line, where Magnus would split it"
    return "it is indented, and Magnus would strip its first line" if is_indented_block(seed) else ""


def parameters(recipe: Recipe, schema: dict[str, Parameter]) -> dict[str, Any]:
    """All but `api_keys` and `output`, for the revision of the blueprint that has this schema."""
    for place, seed in enumerate(recipe.seeds, 1):
        if harm := harm_to(seed):
            raise InvalidArgumentError(f"Seed {place} cannot go to a station: {harm}.")
    temperatures = list(recipe.temperatures.values())
    values: dict[str, Any] = {
        **recipe.model_dump(include={"evaluator_blueprint_id", "prologue", "epilogue"}),
        **recipe.model_dump(include={"islands", "cycles", "interactions"}),
        **({"system_prompt": recipe.system_prompt} if recipe.system_prompt else {}),
        "initial_ideas": SEPARATOR.join(recipe.seeds),
        "models": list(recipe.temperatures),
    }
    if "model_temperature" in schema and len(set(temperatures)) == 1:
        values["model_temperature"] = temperatures[0]
    else:
        values["model_temperatures"] = temperatures
    for key, value in values.items():
        _check_value(key, value, schema.get(key))
    given = {*values, "api_keys", "output"}
    if needed := [key for key, parameter in schema.items() if parameter.is_required and key not in given]:
        raise InvalidArgumentError(f"The station's blueprint requires {needed[0]}, which Skerry cannot give.")
    return values


def _check_value(key: str, value: Any, parameter: Parameter | None) -> None:
    if parameter is None:
        raise InvalidArgumentError(f"The station's {SEARCH} blueprint has no parameter {key}. Update it.")
    if isinstance(value, str) and (size := len(value.encode())) > TEXT_BYTES:
        raise InvalidArgumentError(f"{key} has {size:,} bytes, and Magnus carries at most {TEXT_BYTES:,}.")
    for number in value if isinstance(value, list) else [value]:
        if isinstance(number, int | float):
            if parameter.min is not None and number < parameter.min:
                raise InvalidArgumentError(f"{key} must be at least {parameter.min:g} on this station.")
            if parameter.max is not None and number > parameter.max:
                raise InvalidArgumentError(f"{key} must be at most {parameter.max:g} on this station.")


def keys_file(recipe: Recipe) -> bytes:
    """An api_keys.json with only the models in use."""
    keys: dict[str, list[dict[str, str]]] = {}
    for model in recipe.models:
        credentials = credentials_of(model)
        # OpenAI's client refuses an empty key, even for a server that wants none.
        entry = {"api_key": credentials.key or "none", "base_url": credentials.address, "model": model.name}
        keys.setdefault(model.label, []).append(entry)
    return json.dumps(keys).encode()
