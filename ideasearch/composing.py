"""From a form's values to a Recipe. It may make private connections, so call it in a transaction."""

import ast
from collections import Counter
from typing import Any

from fleet import serving
from fleet.plan import Model
from ideasearch import bundled, chains
from ideasearch.keys import entries_for, require_one_key_an_address
from ideasearch.magnus import station as stations
from ideasearch.magnus.backend import BACKEND as MAGNUS
from ideasearch.models import TextSearch
from ideasearch.recipe import SEPARATOR, Recipe, split_ideas
from portal.errors import AuthError, InvalidArgumentError
from portal.models import Connection, Team, User
from portal.registries import connection_kinds
from portal.services import connections
from runs import forking
from runs.models import Run

MOST_SEEDS = 1000
MOST_CALLS = 10**6


def starting_point(example: str | None, previous: Run | None) -> Recipe:
    if example:
        return Recipe(**bundled.example(example))
    if previous and (search := TextSearch.objects.filter(pk=previous.pk).first()):
        return search.recipe.model_copy(update={"rounds": 1, "seed": None})
    return Recipe(name=previous.name) if previous else Recipe()


def compose(
    actor: User, team: Team, values: dict[str, Any], previous: Run | None, like: Run | None
) -> tuple[Recipe, list[str]]:
    """Also returns a word on each idea that could not be carried over."""
    base = starting_point(values.get("example"), like or previous)
    changes = {name: value for name, value in values.items() if name in Recipe.model_fields}
    changes["models"] = _models(actor, team, values, base)
    if "evaluator" in values:
        changes.setdefault("evaluator_blueprint_id", "")
    if "initial_ideas" in values:
        if previous:
            raise InvalidArgumentError("Give initial_ideas or from_run, not both.")
        if values["initial_ideas"] != SEPARATOR.join(base.seeds):  # which may hold --- lines of their own
            changes["seeds"] = split_ideas(values["initial_ideas"])
    if start_from := values.get("start_from"):
        if previous or "initial_ideas" in values:
            raise InvalidArgumentError("Give only one of start_from, initial_ideas and from_run.")
        changes["seeds"] = seeds_from(team, start_from)
    recipe, left_out = base.model_copy(update=changes), list[str]()
    if previous:
        recipe, left_out = chains.seeded_from(previous, recipe)
    _check(recipe)
    uses_station = recipe.backend == MAGNUS or recipe.evaluator_blueprint_id
    station = choose_station(actor, team, values, base.station).pk if uses_station else None
    # IdeaSearch puts nothing between the prologue and the examples.
    prologue = recipe.prologue if recipe.prologue.endswith("\n") else f"{recipe.prologue}\n"
    return recipe.model_copy(update={"station": station, "prologue": prologue}), left_out


def seeds_from(team: Team, start_from: str) -> list[str]:
    chosen = forking.chosen(team, start_from)
    if several := [each for each in chosen if len(each.source.files) > 1]:
        raise InvalidArgumentError(
            f"An idea is one text, and {forking.describe(several[:1])} has several files."
        )
    return [text for each in chosen for text in each.source.files.values()]


def _check(recipe: Recipe) -> None:
    for name, text in ("prologue", recipe.prologue), ("epilogue", recipe.epilogue):
        if not text.strip():
            raise InvalidArgumentError(f"A search needs a text as its {name} (--{name}).")
    if not 0 < len(recipe.seeds) <= MOST_SEEDS:
        raise InvalidArgumentError(
            f"A search needs at least one seed (--initial_ideas), and at most {MOST_SEEDS:,}."
        )
    if not (recipe.evaluator.strip() or recipe.evaluator_blueprint_id):
        raise InvalidArgumentError(
            "A search needs a Python evaluator (--evaluator), or a blueprint (--evaluator_blueprint_id)."
        )
    if not recipe.evaluator_blueprint_id:
        require_evaluate(recipe.evaluator)
    if recipe.max_cost and recipe.backend == MAGNUS:
        raise InvalidArgumentError("A station makes its own model calls, so it cannot keep a cap on cost.")
    if recipe.calls > MOST_CALLS:
        raise InvalidArgumentError(f"A search can make at most {MOST_CALLS:,} calls, not {recipe.calls:,}.")


def require_evaluate(source: str) -> None:
    try:
        tree = ast.parse(source)
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise InvalidArgumentError(f"The evaluator is not valid Python: {error}.") from None
    names = {getattr(node, key, None) for node in ast.walk(tree) for key in ("name", "id", "asname")}
    if not names & {"evaluate", "*"}:
        raise InvalidArgumentError("The evaluator must define evaluate(idea).")


def _models(actor: User, team: Team, values: dict[str, Any], base: Recipe) -> list[Model]:
    names: list[str] = values.get("models") or list(base.temperatures)
    if not names:
        offered = ", ".join(list(values.get("api_keys") or ())[:50])
        raise InvalidArgumentError(
            f"Choose models (--models): {offered or 'from a connection or a keys file, or tuner'}."
        )
    temperatures = values.get("model_temperatures") or [base.temperatures.get(name, 1.0) for name in names]
    if len(temperatures) not in (1, len(names)):
        raise InvalidArgumentError(f"Give one temperature, or one for each of the {len(names)} models.")
    if values.get("save_connection") and (keys := values.get("api_keys")):
        require_one_key_an_address([entry for name in names for entry in entries_for(name, keys)])
    pairs = list(zip(names, temperatures * len(names), strict=False))
    served = {name: _served(actor, team, name, values, base) for name in dict.fromkeys(names)}
    uses = Counter(name for name, _ in dict.fromkeys(pairs))
    return [
        model.model_copy(
            update={"label": name if uses[name] == 1 else f"{name}@{temperature}", "temperature": temperature}
        )
        for name, temperature in dict.fromkeys(pairs)
        for model in served[name]
    ]


def _served(actor: User, team: Team, name: str, values: dict[str, Any], base: Recipe) -> list[Model]:
    def choose(model: str, **where: Any) -> Model:
        return serving.choose_model(
            actor=actor, team=team, model=model, save_connection=values.get("save_connection", False), **where
        )

    vendors = connection_kinds.named(serving.DEFAULT_PROVIDER).vendor_address
    if (keys := values.get("api_keys")) is not None:
        return [
            choose(entry.model, base_url=entry.base_url or vendors, api_key=entry.api_key)
            for entry in entries_for(name, keys)
        ]
    where = {key: values[key] for key in ("connection", "base_url", "api_key") if key in values}
    earlier = [model for model in base.models if model.label == name]
    # A key that merely happens to be exported must not move a model, and its prompts, to OpenAI.
    has_new_key = "api_key" in where and all(serving.address_of(model) == vendors for model in earlier)
    moves = "connection" in where or ("models" in values and ("base_url" in where or has_new_key))
    if earlier and not moves:
        serving.require_may_spend(actor, earlier)
        return earlier
    return [choose(name, **where)]


def choose_station(actor: User, team: Team, values: dict[str, Any], earlier: int | None = None) -> Connection:
    stored = Connection.visible_to(actor).filter(team=team, kind=stations.KIND)
    if wanted := values.get("station"):
        if not (found := stored.filter(pk=wanted).first()):
            raise InvalidArgumentError(f"The team has no connection {wanted} to a station.")
        return found
    last = Connection.objects.filter(pk=earlier or 0).first()
    if (
        last
        and not values.get("station_token")
        and values.get("station_address", last.address) == last.address
    ):
        connections.require_may_spend(actor, last)
        return last
    if address := values.get("station_address"):
        return connections.connection_for_launch(
            actor=actor,
            team=team,
            kind=stations.KIND,
            address=address,
            key=values.get("station_token", ""),
            save=values.get("save_connection", False),
        )
    if values.get("station_token"):
        raise InvalidArgumentError("A token needs its station's address. Set MAGNUS_ADDRESS too.")
    match list(stored):
        case [only]:
            return only
        case []:
            raise AuthError(
                "The team has no station. Add a connection, or set MAGNUS_ADDRESS and MAGNUS_TOKEN."
            )
        case several:
            listed = ", ".join(f"{each.pk} ({each.name})" for each in several)
            raise InvalidArgumentError(f"Choose a station (--station): {listed}.")
