"""A text search on the team's own workers."""

import io
import secrets

from fleet import services
from fleet.models import Evaluator, Grant
from fleet.plan import Caps, Framing, Plan
from ideasearch.models import BlueprintEvaluator
from ideasearch.recipe import FILENAME, Recipe
from portal import blobs
from portal.models import Connection, Team, User
from runs.models import Run

EXAMPLES = 3
ENTRY = "evaluator.py"


def start(*, actor: User, team: Team, name: str, recipe: Recipe) -> Run:
    plan = Plan(
        system_message=recipe.system_prompt,
        filename=FILENAME,
        seeds=[{FILENAME: seed} for seed in recipe.seeds],
        framing=Framing(prologue=recipe.prologue, epilogue=recipe.epilogue),
        models=recipe.models,
        concurrency=recipe.concurrency or recipe.samplers,
        caps=Caps(max_cost=recipe.max_cost),
        random_seed=secrets.randbelow(2**31) if recipe.seed is None else recipe.seed,
        islands=recipe.islands,
        population_size=None,
        examples=EXAMPLES,
        migration_interval=recipe.interactions,
    )
    return services.launch(
        actor=actor, team=team, name=name, evaluator=_evaluator(recipe, team), plan=plan, budget=recipe.calls
    )


def _evaluator(recipe: Recipe, team: Team) -> Evaluator:
    digest, size = blobs.put(io.BytesIO(recipe.evaluator.encode()))
    evaluator = Evaluator.objects.create(
        files={ENTRY: {"digest": digest, "size": size, "executable": False}},
        entry=ENTRY,
        limits={"seconds": recipe.timeout},
        grant=Grant.objects.create(),
        team=team,
        takes_text=True,
        is_remote=bool(recipe.evaluator_blueprint_id),
    )
    if evaluator.is_remote:
        connection = Connection.objects.filter(pk=recipe.station or 0).first()
        BlueprintEvaluator.objects.create(
            evaluator=evaluator, connection=connection, blueprint_id=recipe.evaluator_blueprint_id
        )
    return evaluator
