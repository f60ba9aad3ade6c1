"""Finding trials: in one run by words and filters, and across runs by fingerprint."""

from typing import Any

from django import forms
from django.db.models import Count, F, QuerySet

from portal.models import User
from runs.factor_agent import reasons
from runs.factor_agent.diagnosis import Symptom
from runs.factor_agent.models import Campaign, Trial
from runs.factor_agent.views.trials import TrialRef, reference

ORDERINGS = {"-number": ("-number",), "number": ("number",), "-score": ("-score", "number")}
FEW = 500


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
    round = forms.IntegerField(required=False, min_value=0, max_value=2**31 - 1)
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


def matching(campaign: Campaign, query: dict[str, Any]) -> tuple[QuerySet[Trial], int]:
    """The trials in order, and how many they are."""
    exact = {name: query[name] for name in ("status", "kind", "mechanism", "round", "refusal") if query[name]}
    trials = campaign.trials.filter(**exact)
    if query["finding"]:
        trials = trials.alias(shown=F("symptoms").bitand(Symptom[query["finding"]].value)).filter(shown__gt=0)
    if query["q"]:
        trials = _search(trials, query["q"])
    by_score = query["ordering"] == "-score"
    if not (exact or query["finding"] or query["q"]):
        count = campaign.run.valid_count if by_score else campaign.run.candidate_count
    else:
        # Rare matches take a scan of the whole run to find, so they are found only once.
        found = list(trials.values_list("pk", flat=True)[: FEW + 1])
        trials = Trial.objects.filter(pk__in=found) if len(found) <= FEW else trials
        count = trials.aggregate(count=Count("score" if by_score else "pk"))["count"]
    ordered = trials.order_by(*ORDERINGS[query["ordering"] or "-number"])
    return ordered.filter(score__isnull=False) if by_score else ordered, count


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
