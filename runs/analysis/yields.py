"""What each model, kind of edit and island produced, and at what cost."""

from dataclasses import dataclass, field
from typing import Any

from django.db.models import Exists, OuterRef
from pydantic import BaseModel, Field

from portal.text import shorten
from runs.analysis.records import Records
from runs.analysis.summaries import Part, View, parent_score
from runs.models import Candidate, Run
from runs.recorder import add_known

MOST_GROUPS = 100
OTHERS = "(others)"
LONGEST_NAME = 120
MOST_STEPS = 128


@dataclass(slots=True)
class Tally:
    name: str
    candidates: int = 0
    valid: int = 0
    compared: int = 0
    """How many have a parent with a score."""
    improved: int = 0
    """How many of those beat it."""
    records: int = 0
    best_score: float | None = None
    best_number: int | None = None
    calls: int = 0
    unpriced_calls: int = 0
    cost: float | None = None
    tokens: int | None = None

    def add(self, row: Any) -> None:
        self.candidates += 1
        self.valid += row.score is not None
        self.compared += row.before is not None
        self.records += row.is_record
        if row.score is not None and not row.flag:
            self.improved += row.before is not None and row.score > row.before
            if self.best_score is None or row.score > self.best_score:
                self.best_score, self.best_number = row.score, row.number
        if row.call_id and not row.shares_call:
            self.calls += 1
            self.unpriced_calls += row.call__cost is None
            self.cost = add_known(self.cost, row.call__cost)
            used = add_known(row.call__prompt_tokens, row.call__completion_tokens)
            self.tokens = add_known(self.tokens, used)

    @property
    def cost_per_improvement(self) -> float | None:
        return self.cost / self.improved if self.cost is not None and self.improved else None


@dataclass(slots=True)
class Climb:
    """An island's best score over the run: the run's records, and some of the island's own."""

    records: Records[tuple[int, float]] = field(default_factory=Records[tuple[int, float]])
    steps: list[tuple[int, float]] = field(default_factory=list)

    def add(self, row: Any) -> None:
        (self.records.add if row.is_record else self.steps.append)((row.number, row.score))
        if len(self.steps) > MOST_STEPS:  # of the two that are closest, the earlier matters less
            gaps = [
                later[0] - earlier[0] for earlier, later in zip(self.steps[1:], self.steps[2:], strict=False)
            ]
            del self.steps[1 + gaps.index(min(gaps))]


class Tallies(Part):
    name = "tallies"
    origins: dict[str, Tally] = Field(default_factory=dict)
    edits: dict[str, Tally] = Field(default_factory=dict)
    islands: dict[str, Tally] = Field(default_factory=dict)
    climbs: dict[str, Climb] = Field(default_factory=dict)

    def extend(self, run: Run, upto: int) -> None:
        rows, self.upto = self.next_rows(run, upto), upto
        earlier = Candidate.objects.filter(call=OuterRef("call"), number__lt=OuterRef("number"))
        for row in rows.annotate(before=parent_score(), shares_call=Exists(earlier)).values_list(
            *("number", "score", "flag", "is_record", "origin", "edit", "island", "before", "shares_call"),
            *("call_id", "call__cost", "call__prompt_tokens", "call__completion_tokens"),
            named=True,
        ):
            _group(self.origins, row.origin).add(row)
            _group(self.edits, row.edit or ("seed" if row.origin == "seed" else "")).add(row)
            if row.island is not None:
                island = _group(self.islands, str(row.island))
                island.add(row)
                if island.best_number == row.number:
                    self.climbs.setdefault(island.name, Climb()).add(row)


def _group(groups: dict[str, Tally], name: str) -> Tally:
    name = shorten(name, LONGEST_NAME)
    if name not in groups and len(groups) >= MOST_GROUPS:
        name = OTHERS
    return groups.get(name) or groups.setdefault(name, Tally(name))


class Island(BaseModel):
    tally: Tally
    best: list[tuple[int, float]] = Field(description="Candidates' numbers and scores, as its best rose.")


class Yields(View):
    by_model: list[Tally]
    by_edit: list[Tally] = Field(description="The name is empty where the run does not say.")
    islands: list[Island]
    other_calls: int = Field(description="Calls that no candidate came from, or none yet.")


def _every_record(run: Run, found: Tallies) -> dict[str, list[tuple[int, float]]]:
    """By the name of its island's tally."""
    rows = run.candidates.filter(is_record=True).exclude(island=None)
    records: dict[str, list[Any]] = {name: [] for name in found.islands}
    for island, number, score in rows.values_list("island", "number", "score"):
        if number < found.upto:  # in the query, this would take SQLite off the index of records
            records[str(island) if str(island) in records else OTHERS].append((number, score))
    return records


def yields(run: Run, *, whole: bool = False) -> Yields:
    """Unless it is to be `whole`, an island has no more records than a chart can show."""
    found = Tallies.current(run)

    def largest_first(groups: dict[str, Tally]) -> list[Tally]:
        return sorted(groups.values(), key=lambda tally: (-tally.candidates, tally.name))

    records = {name: climb.records.kept for name, climb in found.climbs.items()}
    merged = any(climb.records.merged for climb in found.climbs.values())
    if merged and whole:
        records, merged = _every_record(run, found), False
    islands = []
    for name in sorted(found.islands, key=lambda name: (len(name), name)):
        steps = found.climbs[name].steps if name in found.climbs else []
        islands.append(Island(tally=found.islands[name], best=sorted(records.get(name, []) + steps)))
    return Yields(
        covered=found.upto,
        merged=merged,
        by_model=largest_first(found.origins),
        by_edit=largest_first(found.edits),
        islands=islands,
        other_calls=run.call_count - sum(tally.calls for tally in found.origins.values()),
    )
