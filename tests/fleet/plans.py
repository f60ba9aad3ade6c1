from fleet.engine.programs import Choice, Program
from fleet.plan import Model, Plan

DEFAULTS = {
    "system_message": "Improve.",
    "filename": "init.py",
    "seeds": [],
    "concurrency": 1,
    "random_seed": 0,
    "islands": 1,
    "population_size": 10,
    "examples": 2,
    "migration_interval": 1000,
}


def model(name, **fields):
    return Model(
        label=name, name=name, provider="openai", connection=None if name == "tuner" else 1, **fields
    )


def plan_with(models=("stub",), **fields):
    return Plan(**DEFAULTS | fields, models=[model(name) for name in models])


def choice_of(files, edit="diff", examples=(), last_failure=""):
    files = {"init.py": files} if isinstance(files, str) else files
    return Choice(0, Program(0, 1.0, files=files), list(examples), last_failure, "stub", edit)
