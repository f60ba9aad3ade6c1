"""What the parts of the algorithm hand to each other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

Files = Mapping[str, str]
"""Texts by their paths in the experiment's folder."""


class UnusableReplyError(Exception):
    """Its message is recorded, and shown to the model on the next try."""


class Edit(StrEnum):
    DIFF = "diff"
    REWRITE = "rewrite"
    CROSSOVER = "crossover"
    REPAIR = "repair"


@dataclass(slots=True)
class Program:
    number: int
    score: float | None
    generation: int = 0
    files: Files = field(default_factory=dict)
    feedback: str = ""
    """What the evaluator said; for an invalid program, why it is invalid."""
    traits: Sequence[float] = ()
    """Its place in the archive."""
    digest: str = ""

    @property
    def text(self) -> str:
        """Of a program that is one file."""
        return next(iter(self.files.values()))


@dataclass(frozen=True)
class Choice:
    """What to ask for next, and of which model."""

    island: int
    parent: Program
    examples: list[Program]
    """For a crossover, the first is the other parent."""
    last_failure: str = ""
    model: str = ""
    edit: str = ""
    era: int = 0
    """How often the island had been restarted."""
    mends: int | None = None
    """The failed candidate that this is another try at."""
    tries: int = 0
    """How many failures led to it."""


@dataclass(frozen=True, slots=True)
class Attempt:
    """How a result came about: all that must be stored to tell it again."""

    island: int
    model: str = ""
    edit: str = ""
    parent: int | None = None
    bar: float | None = None
    """The parent's score."""
    era: int = 0
    mends: int | None = None
    tries: int = 0
    cost: float | None = None
    tokens: int | None = None
    repeat_of: int | None = None
    is_usable: bool = True
    """Whether the reply gave a program."""
    is_broken: bool = False
    """Whether that program failed in a way that a repair might mend."""
