"""Between candidates and the population. They are only ever added, so they can rebuild it."""

from collections.abc import Iterator
from typing import Any

from fleet.engine.ideas import IdeaPopulation
from fleet.engine.population import Population
from fleet.engine.programs import Attempt, Program
from fleet.strategies import Strategy
from portal.bulk import slices
from runs.models import Candidate, Evaluation, Purpose, Run

AnyPopulation = Population | IdeaPopulation

_TOLD = (
    *("number", "score", "generation", "error", "digest", "flag"),
    *("island", "origin", "edit", "parents", "repeat_of", "memo"),
)


def tell(population: AnyPopulation, row: Any) -> Program:
    """`row` has a Candidate's fields. Its memo holds the program's traits and the rest of an Attempt."""
    memo = dict(row.memo or {})
    traits = memo.pop("traits", ())
    program = Program(row.number, row.score, row.generation or 0, {}, row.error, traits, row.digest)
    if row.island is not None:
        if row.flag:
            program.score, memo["is_broken"] = None, False
        memo |= {"repeat_of": row.repeat_of, "is_usable": bool(row.digest)}
        parent = row.parents[0] if row.parents else None
        population.tell(program, Attempt(row.island, row.origin, row.edit, parent, **memo))
    elif row.repeat_of is None:
        population.seed(program)
        if row.flag:
            population.forget([row.number])
    return program


def replay(run: Run, population: AnyPopulation) -> Iterator[Any]:
    """Tell a new population the run's results again, without their texts. Yields each row once told."""
    for row in run.candidates.order_by("number").values_list(*_TOLD, named=True).iterator():
        tell(population, row)
        yield row


def rebuilt(run: Run, strategy: Strategy) -> AnyPopulation:
    population = strategy.population()
    for _ in replay(run, population):
        pass
    survivors = population.programs()
    evaluations = Evaluation.objects.filter(candidate__run=run, purpose=Purpose.SEARCH).defer("output")
    for numbers in slices(survivors):
        for evaluation in evaluations.filter(candidate__number__in=numbers).select_related(
            "candidate__source"
        ):
            program = survivors[evaluation.candidate.number]
            program.files, program.feedback = evaluation.candidate.source.files, strategy.feedback(evaluation)
    return population


def forget_flagged(run: Run, population: AnyPopulation) -> None:
    flagged = Candidate.objects.filter(run=run).exclude(flag="").values_list("number", flat=True)
    population.forget({n for part in slices(population.programs()) for n in flagged.filter(number__in=part)})
