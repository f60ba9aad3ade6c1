"""IdeaSearch's algorithm: softmax examples, models weighted by their results, and migration by cycles."""

import math
import random
from collections import deque
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from fleet.engine.programs import Attempt, Choice, Program

HOTTEST = 50  # IdeaSearch's temperature, which suits scores from 0 to 100
MODEL_WINDOW = 20
TRIES = 4
LEAST_WEIGHT = 1e-300  # keeps an idea that lies far below the rest possible


def softmax_weights(scores: Iterable[float], top: float, spread: float) -> list[float]:
    """Where scores span less than 100 the temperature falls with them, or the draw would be all but even."""
    temperature = min(HOTTEST, spread / 2) or HOTTEST
    return [max(LEAST_WEIGHT, math.exp((score - top) / temperature)) for score in scores]


@dataclass
class IdeaIsland:
    ideas: dict[int, Program] = field(default_factory=dict)
    """It holds invalid ones, which are seeds, only until there is a valid one."""
    best: Program | None = None
    _lowest: float = math.inf
    _in_order: list[Program] = field(default_factory=list)
    _totals: list[float] = field(default_factory=list)
    """The running sum of their weights. Only a new best or lowest score changes those."""

    def admit(self, idea: Program) -> None:
        if idea.number in self.ideas or (idea.score is None and self.best):
            return
        if idea.score is not None and not self._lowest <= idea.score <= self.best_score:
            if self.best is None:
                self.ideas.clear()
                self._in_order.clear()
            if idea.score > self.best_score:
                self.best = idea
            self._lowest = min(self._lowest, idea.score)
            self._totals.clear()
        self.ideas[idea.number] = idea
        self._in_order.append(idea)

    @property
    def best_score(self) -> float:
        return -math.inf if self.best is None or self.best.score is None else self.best.score

    def draw(self, count: int, rng: random.Random) -> list[Program]:
        """Without replacement: by drawing again, or where a few ideas outweigh all, from among the rest."""
        for weight in self._weights(self._in_order[len(self._totals) :]):
            self._totals.append(weight + (self._totals[-1] if self._totals else 0))
        count = min(count, len(self.ideas))
        tries = rng.choices(self._in_order, cum_weights=self._totals, k=TRIES * count)
        drawn = dict.fromkeys(idea.number for idea in tries)
        while len(drawn) < count:
            rest = [idea for idea in self._in_order if idea.number not in drawn]
            drawn[rng.choices(rest, self._weights(rest))[0].number] = None
        return [self.ideas[number] for number in list(drawn)[:count]]

    def _weights(self, ideas: list[Program]) -> list[float]:
        top, spread = (self.best_score, self.best_score - self._lowest) if self.best else (0, 0)
        return softmax_weights((idea.score or 0.0 for idea in ideas), top, spread)


class IdeaPopulation:
    def __init__(self, *, islands: int, interactions: int, models: Sequence[str], examples: int) -> None:
        self._examples = examples
        self._seeds: list[Program] = []
        self.islands = [IdeaIsland() for _ in range(islands)]
        self._cycle_length = islands * interactions
        self._told = self._migrations = 0
        self._valid: dict[int, Program] = {}
        self._best, self._worst = -math.inf, math.inf
        self._results = {model: deque[float | None](maxlen=MODEL_WINDOW) for model in models}

    def seed(self, program: Program) -> None:
        self._seeds.append(self._remember(program))
        for island in self.islands:
            island.admit(program)

    def tell(self, program: Program, attempt: Attempt) -> None:
        self._migrate_if_due()
        self._told += 1
        self._results[attempt.model].append(program.score)
        if program.score is not None:
            # A repeat is the same idea, which may well be new to this island.
            idea = (
                self._remember(program) if attempt.repeat_of is None else self._valid.get(attempt.repeat_of)
            )
            if idea:
                self.islands[attempt.island].admit(idea)

    def forget(self, numbers: Collection[int]) -> None:
        """An island that this empties starts again from the seeds."""
        self._valid = {number: idea for number, idea in self._valid.items() if number not in numbers}
        self._seeds = [seed for seed in self._seeds if seed.number not in numbers] or self._seeds
        for place, island in enumerate(self.islands):
            self.islands[place] = IdeaIsland()
            for idea in [idea for idea in island.ideas.values() if idea.number not in numbers] or self._seeds:
                self.islands[place].admit(idea)

    def choose(self, index: int, rng: random.Random, resting: Collection[str] = ()) -> Choice:
        self._migrate_if_due()
        place = index % len(self.islands)
        first, *others = self.islands[place].draw(self._examples, rng)
        weights = {model: weight for model, weight in self.model_weights().items() if model not in resting}
        [model] = rng.choices(list(weights), list(weights.values()))
        return Choice(place, first, others, model=model)

    def parents_of(self, choice: Choice) -> list[Program]:
        return [choice.parent, *choice.examples]

    def generation_after(self, parents: Sequence[Program]) -> int:
        return max(parent.generation for parent in parents) + 1

    def programs(self) -> dict[int, Program]:
        """A wiped idea can come back as a repeat, so every valid one counts."""
        return self._valid | {seed.number: seed for seed in self._seeds}

    def model_standings(self) -> dict[str, float]:
        """The mean of each model's latest results. Untried places count as best, failures as worst."""
        best, worst = (self._best, self._worst) if self._valid else (0.0, 0.0)
        return {
            model: best * (1 - len(results) / MODEL_WINDOW)
            + sum((worst if score is None else score) / MODEL_WINDOW for score in results)
            for model, results in self._results.items()
        }

    def model_weights(self) -> dict[str, float]:
        standings = self.model_standings()
        weights = softmax_weights(
            standings.values(), max(standings.values()), max(0, self._best - self._worst)
        )
        return {model: weight / sum(weights) for model, weight in zip(standings, weights, strict=True)}

    def _remember(self, program: Program) -> Program:
        if program.score is not None:
            self._valid[program.number] = program
            self._best, self._worst = max(self._best, program.score), min(self._worst, program.score)
        return program

    def _migrate_if_due(self) -> None:
        """As the next cycle starts, each bottom-half island restarts from a top-half island's best idea."""
        if self._told // self._cycle_length == self._migrations:
            return
        self._migrations += 1
        ranked = sorted(range(len(self.islands)), key=lambda place: -self.islands[place].best_score)
        for source, target in zip(ranked[: len(ranked) // 2], reversed(ranked), strict=False):
            if champion := self.islands[source].best:
                self.islands[target] = IdeaIsland()
                self.islands[target].admit(champion)
