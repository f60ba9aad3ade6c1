"""A made-up run of any size, written in bulk, for timing pages and for tests that need many rows.

python -m benchmarks.large_run [--candidates 100000] adds one to the installation in SKERRY_HOME.
"""

import argparse
import math
import random
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TYPE_CHECKING

from portal import boot

if TYPE_CHECKING:
    from portal.models import Team
    from runs.models import Run
    from runs.recorder import Recorder

BATCH = 10_000
ISLANDS = 5
POPULATION = 30
SECONDS_EACH = 0.5
PRICES = {"large-model": 0.012, "small-model": 0.0015, "local-model": None}
EDITS = {"diff": 12, "rewrite": 4, "crossover": 3, "repair": 1}
ERRORS = (
    "Timed out after 300 s",
    "SyntaxError: invalid syntax (program.py, line {n})",
    "IndexError: index {n} is out of bounds for axis 0 with size 26",
    "Circles {n} and 7 overlap",
    "The reply held no code",
)


@dataclass(frozen=True, slots=True)
class Made:
    number: int
    score: float | None
    error: str = ""
    origin: str = "seed"
    edit: str = ""
    parents: tuple[int, ...] = ()
    island: int | None = None
    generation: int = 0

    @property
    def text(self) -> str:
        steps = "".join(f"    total += weight_{step} * x ** {step}\n" for step in range(self.generation % 8))
        return f"def solve(x):  # {self.number}\n    total = {self.score!r}\n{steps}    return total\n"


class Search:
    """Islands that breed from their fittest, so that lineage is deep and gains grow rare."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.first = Made(0, 1.0)
        self.islands = [[self.first] for _ in range(ISLANDS)]

    def make(self, number: int) -> Made:
        if not number:
            return self.first
        pick, island = self.random, number % ISLANDS
        living = self.islands[island]
        parent, other = pick.choice(living), pick.choice(pick.choice(self.islands))
        [edit] = pick.choices(list(EDITS), list(EDITS.values()))
        crossed = edit == "crossover" and other is not parent
        parents = (parent.number, other.number) if crossed else (parent.number,)
        made = Made(number, None, "", pick.choice(list(PRICES)), edit, parents, island, parent.generation + 1)
        if pick.random() < 0.2:
            return replace(made, error=pick.choice(ERRORS).format(n=pick.randrange(99)))
        step = pick.gauss(-0.5, 1) * pick.expovariate(1) * 0.3 / (5 + number**0.8)
        made = replace(made, score=(parent.score or 0) + step)
        living.append(made)
        living.sort(key=lambda each: -(each.score or 0))
        del living[POPULATION:]
        return made


class Ascent(Search):
    """The worst case for charts: each candidate is the child of the one before, and beats it."""

    def make(self, number: int) -> Made:
        if not number:
            return self.first
        return Made(
            number, 1 + math.log1p(number), "", "small-model", "diff", (number - 1,), number % ISLANDS
        )


def build(
    team: "Team",
    candidates: int,
    *,
    name: str = "",
    seed: int = 0,
    texts: bool = True,
    kind: type[Search] = Search,
) -> "Run":
    """A completed run with a call, a source and an evaluation for each candidate. The seed fixes all of it.

    Without `texts` it has no sources, transcripts or evaluations and is written faster.
    """
    from django.utils import timezone

    from runs.models import Run, RunState
    from runs.recorder import recording

    now, search = timezone.now(), kind(seed)
    run = Run.objects.create(
        team=team,
        name=name or f"{candidates:,} made-up candidates",
        backend="benchmark",
        state=RunState.COMPLETED,
        planned=candidates,
        created_at=now - timedelta(seconds=candidates * SECONDS_EACH),
        ended_at=now,
    )
    for first in range(0, candidates, BATCH):
        batch = [search.make(number) for number in range(first, min(first + BATCH, candidates))]
        with recording(run.pk) as recorder:
            _write(recorder, batch, texts)
    run.refresh_from_db()
    return run


def _write(recorder: "Recorder", batch: list[Made], texts: bool) -> None:
    from django.db.models import Max

    from portal.bulk import insert
    from runs.models import Candidate, Evaluation, ModelCall, Source, Transcript
    from runs.recorder import digest_of

    run, called = recorder.run, [made for made in batch if made.number]
    at = {made.number: run.created_at + timedelta(seconds=made.number * SECONDS_EACH) for made in batch}
    last_call = ModelCall.objects.aggregate(last=Max("pk"))["last"] or 0
    insert(
        ModelCall,
        ("run", "model", "prompt_tokens", "completion_tokens", "cost", "seconds", "created_at"),
        [(run.pk, made.origin, 1800, 400, PRICES[made.origin], 4.0, at[made.number]) for made in called],
    )
    call_ids = run.calls.filter(pk__gt=last_call).order_by("pk").values_list("pk", flat=True)
    calls = {made.number: pk for made, pk in zip(called, call_ids, strict=True)}
    for made in called:
        recorder.count_call(1800, 400, PRICES[made.origin])
    facts = ("number", "score", "error", "origin", "edit", "parents", "island", "generation")
    insert(
        Candidate,
        ("run", *facts, "digest", "is_record", "call", "created_at"),
        [
            (
                *(run.pk, *(getattr(made, fact) for fact in facts), digest_of({"program.py": made.text})),
                *(recorder.count_score(made.score, made.number), calls.get(made.number), at[made.number]),
            )
            for made in batch
        ],
    )
    run.candidate_count += len(batch)
    if not texts:
        return
    ids = run.candidates.filter(number__gte=batch[0].number).order_by("number").values_list("pk", flat=True)
    placed = list(zip(ids, batch, strict=True))
    insert(Source, ("candidate", "files"), [(pk, {"program.py": made.text}) for pk, made in placed])
    insert(
        Transcript,
        ("call", "system", "prompt", "reply"),
        [(calls[made.number], "You improve programs.", "Improve this.", made.text) for made in called],
    )
    insert(
        Evaluation,
        ("candidate", "purpose", "score", "valid", "error", "feedback", "metrics", "output", "seconds"),
        [(pk, "search", it.score, not it.error, it.error, "", _metrics(it), "", 0.2) for pk, it in placed],
    )


def _metrics(made: Made) -> dict[str, float]:
    if made.score is None:
        return {}
    luck = math.sin(made.number * 12.9898) ** 2
    return {"runtime": round(made.score**3 * (1 + luck), 5), "memory_mb": 40 + made.number * 7919 % 200}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, default=100_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    boot.prepare()
    from portal.models import Team

    run = build(Team.objects.earliest("pk"), options.candidates, seed=options.seed)
    print(f"Run {run.pk}: {run.name}")


if __name__ == "__main__":
    main()
