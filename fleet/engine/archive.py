"""One island's programs: the best, and the best of each kind. Only the order of values matters."""

import bisect
import functools
import itertools
import math
import random
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fleet.engine.programs import Files, Program

GREED = 2.5  # the program at rank r is chosen in proportion to r ** -GREED
EXPLORATION = 0.15  # the share of parents drawn evenly from the best of each kind
MOST_CELLS = 64
AUTOMATIC_TRAITS = 2

# A timing would make the same seed give different runs.
_NO_TRAIT = re.compile(r"combined_score|validity|.*(?:time|seconds|duration|_ms$).*", re.IGNORECASE)

Cell = tuple[int, ...]


def traits_of(files: Files, metrics: Mapping[str, Any], names: Sequence[str] | None) -> list[float]:
    """The named metrics, or else the evaluator's first ones. The program's length stands in for the rest."""
    numbers = {name: float(value) for name, value in metrics.items() if isinstance(value, int | float)}
    if names is None:
        found = sorted(name for name in numbers if not _NO_TRAIT.fullmatch(name))
        names = [*found, "length"][:AUTOMATIC_TRAITS]
    return [numbers.get(name, sum(map(len, files.values()))) for name in names]


def _standing(program: Program) -> tuple[float, int]:
    # Of equals the newer goes first, which lets a search drift across a plateau.
    return (math.inf if program.score is None else -program.score, -program.number)


@functools.lru_cache(maxsize=256)
def _rank_weights(count: int) -> list[float]:
    return list(itertools.accumulate(rank**-GREED for rank in range(1, count + 1)))


@dataclass
class Archive:
    capacity: int
    programs: list[Program] = field(default_factory=list)
    """Best first. It holds invalid ones, which are seeds, only until there is a valid one."""
    _edges: list[list[float]] = field(default_factory=list)
    """For each trait, the quantiles that cut it into bins, so that no range has to be known."""
    _elites: dict[Cell, Program] = field(default_factory=dict)
    _until_rebinning: int = 0

    @property
    def best(self) -> Program:
        return self.programs[0]

    def admit(self, program: Program) -> None:
        at = bisect.bisect_left(self.programs, _standing(program), key=_standing)
        if at < len(self.programs) and self.programs[at].number == program.number:
            return
        self.programs.insert(at, program)
        while self.best.score is not None and self.programs[-1].score is None:
            self.programs.pop()
            self._until_rebinning = 0
        self._until_rebinning -= 1
        if self._until_rebinning < 0:
            self._rebin()
        else:
            self._place(program)
        if len(self.programs) > self.capacity:
            self._evict()

    def remove(self, numbers: Collection[int]) -> None:
        self.programs = [program for program in self.programs if program.number not in numbers]
        self._rebin()

    def draw_parent(self, rng: random.Random) -> Program:
        return rng.choice(self._best_of_each_kind()) if rng.random() < EXPLORATION else self._by_rank(rng)

    def draw_others(self, parent: Program, count: int, rng: random.Random) -> list[Program]:
        """The best, then in turn one of another kind and one that is good."""
        drawn = [self.best]
        for _ in range(2 * count):
            drawn += [rng.choice(self._best_of_each_kind()), self._by_rank(rng)]
        return list({each.number: each for each in drawn if each.number != parent.number}.values())[:count]

    def _by_rank(self, rng: random.Random) -> Program:
        return rng.choices(self.programs, cum_weights=_rank_weights(len(self.programs)))[0]

    def _best_of_each_kind(self) -> list[Program]:
        return list(self._elites.values())

    def _cell(self, program: Program) -> Cell:
        return tuple(map(bisect.bisect_left, self._edges, program.traits))

    def _place(self, program: Program) -> None:
        holder = self._elites.setdefault(cell := self._cell(program), program)
        if _standing(program) < _standing(holder):
            self._elites[cell] = program

    def _rebin(self) -> None:
        axes = [sorted(axis) for axis in zip(*(program.traits for program in self.programs), strict=False)]
        bins = max(2, round(min(MOST_CELLS, self.capacity / 2) ** (1 / max(1, len(axes)))))
        self._edges = [[axis[len(axis) * cut // bins] for cut in range(1, bins)] for axis in axes]
        self._elites = {}
        for program in self.programs:
            self._place(program)
        self._until_rebinning = len(self.programs)

    def _evict(self) -> None:
        """The worst that is not the best of its kind, or failing that, the worst."""
        for at in reversed(range(len(self.programs))):
            if self._elites[self._cell(self.programs[at])] is not self.programs[at]:
                del self.programs[at]
                return
        del self._elites[self._cell(self.programs.pop())]
