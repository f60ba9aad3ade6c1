"""Starting a new run from candidates of any runs."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from django import forms

from portal.errors import InvalidArgumentError
from portal.models import Team
from portal.plugins import Registry
from runs.finding.candidates import whole_number
from runs.models import Candidate, Run

MOST_SEEDS = 100


@dataclass(frozen=True)
class Destination:
    title: str
    url: str
    """Of a launch page, which reads `start_from` from its query."""


@dataclass(frozen=True)
class Offer:
    destinations: Callable[[Run], list[Destination]]
    """Where the run's candidates can go, the likeliest first."""
    is_own: Callable[[Run], bool]
    """Whether the run is of this kind, which puts the offer first."""


offers = Registry("place to fork to", Offer)


def destinations(run: Run) -> list[Destination]:
    ordered = sorted(offers.values(), key=lambda offer: not offer.is_own(run))
    return [destination for offer in ordered for destination in offer.destinations(run)]


class CandidateForm(forms.Form):
    candidate = whole_number()


def start_from_field() -> forms.CharField:
    return forms.CharField(
        required=False,
        max_length=2000,
        help_text="Candidates to use in place of the seed, as RUN:NUMBER with commas. RUN alone is its best.",
    )


def chosen(team: Team, start_from: str) -> list[Candidate]:
    """Only the team's own, so that no team's programs meet another's data."""
    words = re.findall(r"[^,，\s]+", start_from)  # noqa: RUF001
    if len(words) > MOST_SEEDS:
        raise InvalidArgumentError(f"A run can start from at most {MOST_SEEDS} candidates.")
    return list(dict.fromkeys(_candidate(team, word) for word in words))


def describe(candidates: list[Candidate]) -> str:
    """With its flag, since the new run takes whatever its seed does for the task's own doing."""
    return ", ".join(
        f"candidate {each.number} of run {each.run_id}" + f" ({each.get_flag_display()})" * bool(each.flag)
        for each in candidates
    )


def _candidate(team: Team, word: str) -> Candidate:
    if not (parts := re.fullmatch(r"([0-9]{1,17})(?:[:#]([0-9]{1,9}))?", word)):
        raise InvalidArgumentError(
            f"start_from: {word[:40]!r} is not a run, such as 12, or a candidate, such as 12:5."
        )
    if not (run := team.runs.filter(pk=parts[1], deleted=False).first()):
        raise InvalidArgumentError(f"The team {team} has no run {parts[1]}.")
    number = run.best_number if parts[2] is None else int(parts[2])
    if number is None:
        raise InvalidArgumentError(f"Run {run.pk} has no best candidate.")
    if not (found := run.candidates.select_related("source").filter(number=number).first()):
        raise InvalidArgumentError(f"Run {run.pk} has no candidate {number}.")
    if not found.source.files:
        raise InvalidArgumentError(f"Run {run.pk} does not hold the text of candidate {number}.")
    return found
