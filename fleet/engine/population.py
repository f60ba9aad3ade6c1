"""The search for programs: separate islands, a bandit over models and edits, and second tries at failures.

Telling it the same results again rebuilds the same population, so it is never stored.
"""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from fleet.engine.archive import Archive
from fleet.engine.bandit import Arm, Bandit
from fleet.engine.programs import Attempt, Choice, Edit, Program
from fleet.plan import Plan

GAIN_ON_PARENT = 0.5  # the reward for beating the parent alone; beating the island's best earns 1


@dataclass
class Island:
    archive: Archive
    era: int = 0
    age: int = 0
    """Results in this era."""
    stale: int = 0
    """Results since it last improved."""
    last_failure: str = ""

    def is_beaten_by(self, program: Program) -> bool:
        return _beats(program, self.archive.best.score)


def _beats(program: Program, bar: float | None) -> bool:
    return program.score is not None and (bar is None or program.score > bar)


class Population:
    def __init__(self, plan: Plan) -> None:
        assert plan.population_size
        share, spare = divmod(plan.population_size, plan.islands)
        self.islands = [Island(Archive(max(1, share + (index < spare)))) for index in range(plan.islands)]
        self._plan = plan
        self._seeds: list[Program] = []
        self._failures: dict[int, tuple[Program, Attempt]] = {}
        """Those that await another try, by number."""
        self._told = 0
        self._arms: list[Arm] = [
            (label, edit) for label in plan.labels for edit in ([""] if plan.is_free(label) else plan.edits)
        ]
        self._bandit = Bandit(self._arms)

    def seed(self, program: Program) -> None:
        self._seeds.append(program)
        for island in self.islands:
            island.archive.admit(program)

    def tell(self, program: Program, attempt: Attempt) -> None:
        island = self.islands[attempt.island]
        if attempt.mends is not None:
            self._failures.pop(attempt.mends, None)
        is_new = program.score is not None and attempt.repeat_of is None
        if attempt.era != island.era:
            island = self._leader()  # it was asked for before the restart, and would undo it
        is_best = is_new and island.is_beaten_by(program)
        gain = 1 if is_best else GAIN_ON_PARENT * _beats(program, attempt.bar)
        self._bandit.tell(attempt, gain if is_new else None)
        island.age += 1
        island.stale = 0 if is_best else island.stale + 1
        island.last_failure = program.feedback if program.score is None and attempt.is_usable else ""
        if is_new:
            island.archive.admit(program)
        elif (
            (attempt.is_broken or not attempt.is_usable)
            and attempt.edit
            and attempt.tries < self._plan.repairs
        ):
            self._failures[program.number] = (program, attempt)
        self._restart_if_stagnant(island)
        self._told += 1
        if self._told % (self._plan.migration_interval * len(self.islands)) == 0:
            self._migrate()

    def forget(self, numbers: Collection[int]) -> None:
        """Stop building on these. An island that this empties starts again from the seeds."""
        self._seeds = [seed for seed in self._seeds if seed.number not in numbers] or self._seeds
        self._failures = {number: each for number, each in self._failures.items() if number not in numbers}
        for island in self.islands:
            island.archive.remove(numbers)
            if not island.archive.programs:
                self._sow(island)

    def choose(self, index: int, rng: random.Random, resting: Collection[str] = ()) -> Choice:
        """Proposals take the islands in turn, so one iteration is one candidate on each."""
        place = index % len(self.islands)
        if mending := self._mend(place, resting):
            return mending
        island = self.islands[place]
        parent = island.archive.draw_parent(rng)
        others = island.archive.draw_others(parent, max(1, self._plan.examples), rng)
        awake = [arm for arm in self._arms if arm[0] not in resting]
        model, edit = self._bandit.choose(
            [a for a in awake if others or a[1] != Edit.CROSSOVER] or awake, rng
        )
        is_empty = bool(parent.files) and not any(map(str.strip, parent.files.values()))
        if (edit == Edit.CROSSOVER and not others) or (edit == Edit.DIFF and is_empty):
            edit = Edit.REWRITE
        examples = others[: self._plan.examples or edit == Edit.CROSSOVER]
        return Choice(place, parent, examples, island.last_failure, model, edit, island.era)

    def parents_of(self, choice: Choice) -> list[Program]:
        return [choice.parent, *choice.examples[: choice.edit == Edit.CROSSOVER]]

    def generation_after(self, parents: Sequence[Program]) -> int:
        return parents[0].generation + 1

    def programs(self) -> dict[int, Program]:
        """All whose texts may yet be shown to a model."""
        broken = [program for program, attempt in self._failures.values() if attempt.is_usable]
        living = [program for island in self.islands for program in island.archive.programs]
        return {program.number: program for program in (*self._seeds, *broken, *living)}

    def _mend(self, place: int, resting: Collection[str]) -> Choice | None:
        """A broken program is repaired, and a failed edit asked for again with the reason."""
        for number, (failed, attempt) in list(self._failures.items()):
            if attempt.island != place:
                continue
            del self._failures[number]
            island = self.islands[place]
            if attempt.era != island.era or attempt.model in resting:
                continue
            repair = Choice(
                place, failed, [], "", attempt.model, Edit.REPAIR, island.era, number, attempt.tries + 1
            )
            if attempt.is_usable:
                return repair
            if parent := next((p for p in island.archive.programs if p.number == attempt.parent), None):
                edit = Edit.REWRITE if attempt.edit == Edit.CROSSOVER else attempt.edit
                return replace(repair, parent=parent, last_failure=failed.feedback, edit=edit)
        return None

    def _leader(self) -> Island:
        leader = self.islands[0]
        for island in self.islands:
            leader = island if leader.is_beaten_by(island.archive.best) else leader
        return leader

    def _restart_if_stagnant(self, island: Island) -> None:
        if 0 < self._plan.restart_after <= island.stale and island is not self._leader():
            island.archive = Archive(island.archive.capacity)
            island.era, island.age, island.stale = island.era + 1, 0, 0
            self._sow(island)

    def _sow(self, island: Island) -> None:
        for seed in self._seeds:
            island.archive.admit(seed)

    def _migrate(self) -> None:
        """Each island's best is copied to the next in a ring, unless that one has just restarted."""
        champions = [island.archive.best for island in self.islands]
        for champion, island in zip(champions, self.islands[1:] + self.islands[:1], strict=True):
            if not (island.era and island.age < self._plan.restart_after):
                island.stale = 0 if island.is_beaten_by(champion) else island.stale
                island.archive.admit(champion)
