"""What is known of a run's winners. Every query stays on an index, however long the run."""

import statistics
from collections.abc import Iterable
from dataclasses import dataclass, field

from fleet.trust.verdicts import Field, Sample
from runs.models import SET_ASIDE, Candidate, Evaluation, ModelCall, Purpose, Run
from runs.selectors import leaderboard, objection_in

FINALISTS = 5
RUNNERS_UP = 3
EARLIER_BESTS = 20
NEIGHBOURS = 50
SLOW_CALL_SECONDS = 0.5  # about what a new sandbox costs
MOST_FLAGGED_SHOWN = 20


@dataclass
class Checked:
    """A candidate, with the evaluations that were made to check it."""

    candidate: Candidate
    evaluations: list[Evaluation] = field(default_factory=list)

    @property
    def repeats(self) -> list[float | None]:
        return [it.score if it.valid else None for it in self.evaluations if it.purpose == Purpose.REPEAT]

    @property
    def holdout(self) -> Evaluation | None:
        return next((it for it in self.evaluations if it.purpose == Purpose.HOLDOUT), None)

    @property
    def changes(self) -> set[str]:
        return {change for it in self.evaluations for change in it.changes or ()}

    @property
    def objection(self) -> str:
        return objection_in(self.evaluations)

    @property
    def summary(self) -> str:
        sample = self.sample
        count, valid = len(sample.repeats), sample.valid
        if not count:
            return "No repeats"
        times = {1: "once", 2: "twice"}.get(count, f"{count} times")
        if sample.is_exact:
            return f"Repeated {times}, with the same score"
        parts = [f"{count - len(valid)} invalid"] if len(valid) < count else []
        if len(set(valid)) > 1:
            parts.append(f"median {statistics.median(valid):.8g}, from {min(valid):.8g} to {max(valid):.8g}")
        elif valid:
            parts.append(f"scoring {valid[0]:.8g}")
        return f"Evaluated again {times}: {', '.join(parts)}"

    @property
    def sample(self) -> Sample:
        return Sample(self.candidate.number, self.candidate.score or 0, self.repeats)


def checked(candidates: Iterable[Candidate]) -> list[Checked]:
    found = {candidate.pk: Checked(candidate) for candidate in candidates}
    rows = Evaluation.objects.filter(candidate__in=list(found), purpose__in=[Purpose.REPEAT, Purpose.HOLDOUT])
    for evaluation in rows.defer("metrics", "output", "feedback"):
        found[evaluation.candidate_id].evaluations.append(evaluation)
    return list(found.values())


def finalists(run: Run) -> list[Checked]:
    """The best few, then the seed to compare them with."""
    return checked([*leaderboard(run)[:FINALISTS], *run.candidates.filter(number=0)])


def flagged(run: Run) -> list[Checked]:
    return checked(
        run.candidates.filter(standing=SET_ASIDE, repeat_of=None).order_by("number")[:MOST_FLAGGED_SHOWN]
    )


def winners(run: Run) -> dict[str, list[Checked]]:
    return {"finalists": [it for it in finalists(run) if not it.candidate.flag], "flagged": flagged(run)}


def field_of(run: Run) -> Field:
    best = run.candidates.get(number=run.best_number or 0)
    runners_up = [it for it in leaderboard(run)[: RUNNERS_UP + 1] if it != best]
    return _field(run, best, runners_up, _earlier_bests(run))


def overtaken(run: Run) -> list[Field]:
    """Earlier bests that are in doubt, each with no rivals. Those that came for next to nothing are left out:
    the tuner finds them faster than they could be repeated."""
    earlier = _earlier_bests(run)
    calls = [it.call_id for it in earlier if it.call_id]
    slow = ModelCall.objects.filter(pk__in=calls, seconds__gte=SLOW_CALL_SECONDS)
    paid = set(slow.values_list("pk", flat=True))
    return [
        _field(run, it.candidate, [], [])
        for it in checked(it for it in earlier if it.call_id in paid)
        if not (it.repeats and it.sample.is_exact)
    ]


def _earlier_bests(run: Run) -> list[Candidate]:
    return list(run.candidates.filter(is_record=True).order_by("-number")[1 : EARLIER_BESTS + 1])


def _field(run: Run, best: Candidate, runners_up: list[Candidate], earlier: list[Candidate]) -> Field:
    near = run.candidates.filter(number__range=(best.number - NEIGHBOURS, best.number + NEIGHBOURS))
    others = [it for it in near if it.valid and not it.flag and it.repeat_of is None and it != best]
    others.sort(key=lambda it: (it.is_record or it in runners_up, abs(it.number - best.number), it.number))
    control = (others or runners_up)[:1]
    samples = {it.candidate: it.sample for it in checked([best, *runners_up, *earlier, *control])}
    return Field(
        best=samples[best],
        control=samples[control[0]] if control else None,
        runners_up=[samples[it] for it in runners_up],
        earlier=[samples[it] for it in earlier if samples[it].repeats],
    )
