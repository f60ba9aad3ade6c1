"""Finding trials: in one run by words and filters, and across runs by fingerprint."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

from django import forms
from django.db.models import Count, F, QuerySet

from portal.models import User
from runs.factor_agent import reasons
from runs.factor_agent.diagnosis import Symptom
from runs.factor_agent.models import Campaign, Trial
from runs.factor_agent.views.trials import TrialRef, reference
from runs.finding.candidates import whole_number

FEW_ROUNDS = 100


class TrialQuery(forms.Form):
    q = forms.CharField(
        required=False,
        max_length=500,
        help_text="A trial id, a fingerprint, or text in the description, hypothesis or code.",
    )
    status = forms.CharField(required=False, help_text="accepted, rejected or failed.")
    kind = forms.ChoiceField(
        required=False, choices=list(reasons.KIND_TITLES.items()), help_text="As in the funnel."
    )
    mechanism = forms.CharField(required=False)
    round = whole_number()
    finding = forms.ChoiceField(required=False, choices=[(name, name) for name in Symptom.__members__])
    refusal = forms.CharField(required=False, help_text="The key of a group of refusals.")
    ordering = forms.ChoiceField(
        required=False,
        choices=[("-number", "Newest first"), ("number", "Oldest first"), ("-score", "Highest t first")],
        help_text="-number (the default), number, or -score, which leaves out trials without a score.",
    )


class Sighting(TrialRef):
    run: int
    run_name: str
    status: str
    score: float | None


class InOrder:
    """Trials in the ledger's order. `counts` says how many each round has, so a slice reads only its own."""

    def __init__(
        self, trials: QuerySet[Trial], counts: Iterable[tuple[int, int]], *, newest_first: bool
    ) -> None:
        self._trials = trials.order_by(*(("-round", "-slot") if newest_first else ("round", "slot")))
        self._counts = sorted(counts, reverse=newest_first)
        self._starts = list(accumulate((count for _, count in self._counts), initial=0))

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, part: "slice[int, int, None]") -> QuerySet[Trial]:
        first, end = bisect_right(self._starts, part.start) - 1, bisect_left(self._starts, part.stop)
        rounds, skipped = [number for number, _ in self._counts[first:end]], self._starts[first]
        return self._trials.filter(round__in=rounds)[part.start - skipped : part.stop - skipped]


class BestFirst:
    """Only numbers are sorted and skipped, which an index holds. Rows are read for the slice alone."""

    def __init__(self, campaign: Campaign, scored: QuerySet[Trial], count: int) -> None:
        self._campaign, self._scored, self._count = campaign, scored, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, part: slice) -> QuerySet[Trial]:
        numbers = list(self._scored.order_by("-score", "number").values_list("number", flat=True)[part])
        return self._campaign.trials.filter(number__in=numbers).order_by("-score", "number")


def evaluated(campaign: Campaign, *, newest_first: bool) -> InOrder:
    counts = campaign.rounds_written.filter(evaluated__gt=0).values_list("number", "evaluated")
    return InOrder(campaign.trials.filter(evaluated=True), counts, newest_first=newest_first)


def matching(campaign: Campaign, query: dict[str, Any]) -> InOrder | BestFirst:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    ordering = given.pop("ordering", "-number")
    trials = _filtered(campaign, **given)
    if ordering != "-score":
        counts = _by_round(trials, "*") if given else campaign.rounds_written.values_list("number", "trials")
        return InOrder(trials, counts, newest_first=ordering == "-number")
    scored = trials.filter(score__isnull=False)
    if not given:
        return BestFirst(campaign, scored, campaign.run.valid_count)
    rounds = dict(_by_round(trials, "score"))
    if len(rounds) <= FEW_ROUNDS:  # or rare matches would take a second scan of the whole run
        scored = scored.filter(round__in=rounds)
    return BestFirst(campaign, scored, sum(rounds.values()))


def _by_round(trials: QuerySet[Trial], counted: str) -> list[tuple[int, int]]:
    """By a computed value, or SQLite would take the index of rounds over the one that fits the filter."""
    counts = trials.values_list(F("round") + 0).annotate(count=Count(counted))
    return [(number, count) for number, count in counts if count]


def _filtered(campaign: Campaign, q: str = "", finding: str = "", **exact: Any) -> QuerySet[Trial]:
    trials = campaign.trials.filter(**exact)
    if finding:
        trials = trials.alias(shown=F("symptoms").bitand(Symptom[finding].value)).filter(shown__gt=0)
    return _search(trials, q) if q else trials


def _search(trials: QuerySet[Trial], text: str) -> QuerySet[Trial]:
    if place := reasons.place_of(text.upper()):
        return trials.filter(round=place[0], slot=place[1])
    if len(text) == 64 and text.isalnum():
        return trials.filter(fingerprint=text)
    return trials.filter(words__contains=text.casefold())


def same_graph(user: User, fingerprint: str) -> QuerySet[Trial]:
    """Trials with this fingerprint in every run that the user may see, newest run first."""
    trials = Trial.objects.filter(fingerprint=fingerprint, campaign__in=Campaign.visible_to(user))
    return trials.order_by("-campaign_id", "-number")


def sightings(trials: QuerySet[Trial]) -> list[Sighting]:
    found = trials.values_list("campaign_id", "campaign__run__name", "round", "slot", "status", "score")
    return [
        Sighting(**reference(run, number, slot), run=run, run_name=name, status=status, score=score)
        for run, name, number, slot, status, score in found
    ]
