from pydantic import BaseModel, ConfigDict


class Model(BaseModel):
    """Something that proposes, and where it is served."""

    model_config = ConfigDict(frozen=True)

    label: str
    """The origin of its candidates. Entries that share a label are one model, and are used in turn."""
    name: str
    provider: str
    connection: int | None = None
    temperature: float | None = None


class Framing(BaseModel):
    """The words around the examples, in a search for ideas."""

    model_config = ConfigDict(frozen=True)

    prologue: str
    epilogue: str


class Plan(BaseModel):
    """Everything that decides a search, fixed at its launch. It is stored, so new fields need defaults."""

    model_config = ConfigDict(frozen=True)

    system_message: str
    filename: str
    seeds: list[str]
    framing: Framing | None = None
    """Set where the search is for ideas, which are any text, and not for programs."""

    models: list[Model]
    max_tokens: int | None = None
    model_timeout_seconds: float = 600
    concurrency: int

    random_seed: int
    islands: int
    population_size: int | None
    examples: int
    migration_interval: int

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(model.label for model in self.models))
