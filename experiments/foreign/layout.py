"""How the other tools' tasks name their files."""

import re
from collections.abc import Collection

EVALUATORS = ("evaluator.py", "evaluate.py")
# In the order of preference, which among equals goes to Python.
_SEEDS = [
    re.compile(rf"{stem}\.\w+") for stem in ("initial_program", "initial", "init_program", r"initial_\w+")
]
_CONFIG = re.compile(r"(?i)(?!\.)(.*(config|shinka|evolve).*|oe|evo)\.ya?ml")


def seeds(names: Collection[str]) -> list[str]:
    """The files that may be the first program. More than one means that the names do not tell."""
    for pattern in _SEEDS:
        if found := sorted(filter(pattern.fullmatch, names)):
            return [name for name in found if name.endswith(".py")] or found
    return []


def is_task(names: Collection[str]) -> bool:
    return any(name in names for name in EVALUATORS) and bool(seeds(names))


def configs(names: Collection[str]) -> list[str]:
    return sorted(filter(_CONFIG.fullmatch, names))


def is_yaml(path: str) -> bool:
    return path.lower().endswith((".yaml", ".yml"))
