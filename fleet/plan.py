from pydantic import BaseModel, ConfigDict


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class Model(Frozen):
    """Something that proposes, and where it is served."""

    label: str
    """The origin of its candidates. Entries that share a label are one model, and are used in turn."""
    name: str
    provider: str
    connection: int | None = None
    """None for one that is built in, and so free."""
    temperature: float | None = None


class Framing(Frozen):
    """The words around the examples, in a search for ideas."""

    prologue: str
    epilogue: str


class Caps(Frozen):
    """What ends a run before its candidates are used up."""

    max_cost: float | None = None
    max_total_tokens: int | None = None
    max_seconds: float | None = None
    target_score: float | None = None
    patience: int | None = None


class Plan(Frozen):
    """Everything that decides a search. It is stored, so new fields need defaults."""

    system_message: str
    hints: list[str] = []
    filename: str
    """The file that the evaluator is given."""
    seeds: list[dict[str, str]]
    added_by_hand: int = 0
    framing: Framing | None = None
    """Set where the search is for ideas, which are any text, and not for programs."""

    models: list[Model]
    max_tokens: int | None = None
    model_timeout_seconds: float = 600
    concurrency: int
    caps: Caps = Caps()
    patient_from: int = 0
    """The candidate at which patience was last renewed."""

    random_seed: int
    islands: int
    population_size: int | None
    examples: int
    migration_interval: int
    edits: list[str] = ["diff", "rewrite", "crossover"]
    repairs: int = 1
    features: list[str] | None = None
    restart_after: int = 100
    prompt_characters: int = 60_000
    layout_matters: bool = False

    @property
    def unbudgeted(self) -> int:
        """How many of a run's candidates are no proposals."""
        return len(self.seeds) + self.added_by_hand

    @property
    def labels(self) -> list[str]:
        return list(dict.fromkeys(model.label for model in self.models))

    def is_free(self, label: str) -> bool:
        return all(model.connection is None for model in self.models if model.label == label)
