"""How a text search was set up, on either backend, for comparing runs."""

from collections.abc import Sequence

from ideasearch.models import TextSearch
from ideasearch.recipe import SEPARATOR
from runs.analysis.setups import CONFIG, EVALUATOR, PROMPT, SEEDS, Setup, settings_text
from runs.models import Run


def texts(run: Run) -> dict[str, str]:
    if not (search := TextSearch.objects.filter(run=run).first()):
        return {}
    recipe = search.recipe
    apart = {"name", "seeds", "evaluator", "system_prompt", "prologue", "epilogue"}
    return {
        PROMPT: "\n\n".join(filter(None, [recipe.system_prompt, recipe.prologue, recipe.epilogue])),
        SEEDS: SEPARATOR.join(recipe.seeds),
        CONFIG: settings_text(recipe.model_dump(mode="json", exclude=apart)),
        EVALUATOR: f"Blueprint {recipe.evaluator_blueprint_id}"
        if recipe.evaluator_blueprint_id
        else recipe.evaluator,
    }


def evaluators(runs: Sequence[Run]) -> dict[int, str]:
    recipes = {search.pk: search.recipe for search in TextSearch.objects.filter(run__in=runs)}
    return {pk: recipe.evaluator_blueprint_id or recipe.evaluator for pk, recipe in recipes.items()}


SETUP = Setup(texts, evaluators)
