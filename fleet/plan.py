from pydantic import BaseModel, ConfigDict


class Plan(BaseModel):
    """Everything that decides a search, fixed at its launch. It is stored, so new fields need defaults."""

    model_config = ConfigDict(frozen=True)

    system_message: str
    filename: str
    seeds: list[str]

    provider: str
    model: str
    temperature: float | None = None
    max_tokens: int | None = None
    model_timeout_seconds: float = 600
    concurrency: int

    random_seed: int
    islands: int
    population_size: int
    examples: int
    migration_interval: int
