"""What a new candidate takes from those before it: parents, an original's score, a ban."""

from collections.abc import Sequence
from typing import Any

from fleet.engine.programs import Choice
from fleet.models import Job
from fleet.providers.base import Proposal
from fleet.replay import AnyPopulation
from runs.models import Candidate, Flag, Run
from runs.recorder import NewCandidate


def of_answer(choice: Choice, proposal: Proposal, population: AnyPopulation) -> dict[str, Any]:
    """The Candidate fields that are known before its evaluation."""
    call = proposal.call and proposal.call[0]
    parents = population.parents_of(choice) if call else [choice.parent]
    memo = {"bar": choice.parent.score, "mends": choice.mends, "cost": 0.0, "tokens": 0}
    if call:
        tokens = (call.prompt_tokens or 0) + (call.completion_tokens or 0)
        memo |= {"cost": call.cost, "tokens": tokens or None}
    memo |= {"era": choice.era or None, "tries": choice.tries or None}
    return {
        "origin": choice.model,
        "edit": choice.edit,
        "island": choice.island,
        "generation": population.generation_after(parents),
        "parents": [program.number for program in parents],
        "call_id": call.pk if call else None,
        "memo": {name: value for name, value in memo.items() if value is not None},
    }


def repeat(job: Job, original: Candidate) -> NewCandidate:
    shared = {"score": original.score, "error": original.error, "flag": original.flag}
    return NewCandidate(Candidate(**job.context, **shared, repeat_of=original.number), job.files)


def inherit_bans(run: Run, candidates: Sequence[Candidate]) -> None:
    """For the children that were under way when their parent was banned, and for their twins."""
    parents = {number for candidate in candidates for number in candidate.parents}
    banned = set(run.candidates.filter(number__in=parents, flag=Flag.BANNED).values_list("number", flat=True))
    for number, candidate in enumerate(candidates, run.candidate_count):
        if not banned.isdisjoint([*candidate.parents, candidate.repeat_of]):
            candidate.flag = Flag.BANNED
            banned.add(number)
