"""Islands of programs. Only the order of scores matters, so their scale and sign do not."""

import bisect
import itertools
import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, field

GREED = 1.5  # the program at rank r is chosen in proportion to r ** -GREED


@dataclass(slots=True)
class Program:
    number: int
    score: float | None
    generation: int = 0
    text: str = ""
    feedback: str = ""
    """What the evaluator said; for an invalid program, why it is invalid."""


@dataclass(frozen=True)
class Choice:
    """What to build the next proposal on."""

    island: int
    parent: Program
    examples: list[Program]
    last_failure: str
    model: str = ""
    """The label of the model to ask. Empty for the plan's first."""


def _standing(program: Program) -> tuple[float, int]:
    # Of equals the newer goes first, which lets a search drift across a plateau.
    return (math.inf if program.score is None else -program.score, -program.number)


@dataclass
class Island:
    capacity: int
    programs: list[Program] = field(default_factory=list)
    """Best first. It holds invalid ones, which are seeds, only until there is a valid one."""
    last_failure: str = ""

    def admit(self, program: Program) -> None:
        if program not in self.programs:
            bisect.insort(self.programs, program, key=_standing)
        del self.programs[self.capacity :]
        while self.programs[0].score is not None and self.programs[-1].score is None:
            self.programs.pop()


class Population:
    def __init__(self, *, islands: int, size: int, migration_interval: int) -> None:
        share, spare = divmod(size, islands)
        self.islands = [Island(max(1, share + (index < spare))) for index in range(islands)]
        self._migrate_every = migration_interval * islands
        self._told = 0
        self._weights: list[float] = []

    def seed(self, program: Program) -> None:
        for island in self.islands:
            island.admit(program)

    def tell(self, island: int, program: Program, *, repeat_of: int | None = None, model: str = "") -> None:
        """Take in a proposal's result. Telling the same results again rebuilds the same population."""
        home = self.islands[island]
        home.last_failure = program.feedback if program.score is None else ""
        if program.score is not None and repeat_of is None:
            home.admit(program)
        self._told += 1
        if self._told % self._migrate_every == 0:
            self._migrate()

    def choose(self, index: int, examples: int, rng: random.Random) -> Choice:
        """Proposals take the islands in turn, so one iteration is one candidate on each."""
        place = index % len(self.islands)
        island = self.islands[place]
        count = len(island.programs)
        if len(self._weights) < count:
            self._weights = list(itertools.accumulate(rank**-GREED for rank in range(1, 2 * count + 1)))
        parent, *drawn = rng.choices(range(count), cum_weights=self._weights[:count], k=1 + 4 * examples)
        ranks = [rank for rank in dict.fromkeys([0, *drawn]) if rank != parent][:examples]
        shown = [island.programs[rank] for rank in sorted(ranks, reverse=True)]
        return Choice(place, island.programs[parent], shown, island.last_failure)

    def generation_after(self, parents: Sequence[Program]) -> int:
        return parents[0].generation + 1

    def programs(self) -> dict[int, Program]:
        return {program.number: program for island in self.islands for program in island.programs}

    def _migrate(self) -> None:
        """Each island's best is copied to the next in a ring."""
        champions = [island.programs[0] for island in self.islands]
        for champion, island in zip(champions, self.islands[1:] + self.islands[:1], strict=True):
            island.admit(champion)
