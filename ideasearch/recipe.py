"""What a text search is, whichever backend runs it."""

import re

from pydantic import BaseModel, ConfigDict

from fleet.plan import Model

FILENAME = "idea.txt"
SEPARATOR = "\n---\n"
HEAVY_CALLS = 1000
SAMPLERS_AN_ISLAND = 3
SEPARATOR_LINE = re.compile(r"^---[ \t]*$", re.MULTILINE)


class Size(BaseModel):
    """As much of a search as its cost depends on."""

    model_config = ConfigDict(frozen=True)

    backend: str = "fleet"
    seeds: list[str] = []
    models: list[Model] = []
    evaluator_blueprint_id: str = ""
    islands: int = 3
    cycles: int = 5
    interactions: int = 10
    concurrency: int | None = None
    rounds: int = 1
    """How many rounds a chain may run unattended, this one included."""

    @property
    def calls(self) -> int:
        return self.islands * self.cycles * self.interactions

    @property
    def evaluations(self) -> int:
        return self.calls + len(self.seeds)

    @property
    def samplers(self) -> int:
        """How many calls IdeaSearch has in flight."""
        return self.islands * min(SAMPLERS_AN_ISLAND, self.interactions)


class Recipe(Size):
    """It is stored, and a chain launches it again. Connections are held by id, so it has no key."""

    name: str = "Text search"
    prologue: str = ""
    epilogue: str = ""
    system_prompt: str = ""
    evaluator: str = ""
    """Python source. It is not used where a blueprint scores."""
    station: int | None = None
    timeout: float = 300
    seed: int | None = None
    max_cost: float | None = None
    """Of one round, on the fleet."""
    top: int = 5
    target: float | None = None

    @property
    def temperatures(self) -> dict[str, float]:
        return temperatures_of(self.models)


def temperatures_of(models: list[Model]) -> dict[str, float]:
    """By label. A label has several entries if several keys serve it."""
    return {model.label: 1.0 if model.temperature is None else model.temperature for model in models}


def is_indented_block(idea: str) -> bool:
    """Such as a function's body, which stripping would put out of line."""
    lines = [line for line in idea.split("\n") if line.strip()]
    return len(lines) > 1 and all(line[0] in " \t" for line in lines)


def split_ideas(text: str) -> list[str]:
    ideas = (
        idea.rstrip().lstrip("\n" if is_indented_block(idea) else None) for idea in SEPARATOR_LINE.split(text)
    )
    return list(dict.fromkeys(idea for idea in ideas if idea))
