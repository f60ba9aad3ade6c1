"""Where a run's trials went: the funnel, the groups of refusals, the yield and the findings."""

from collections import defaultdict
from urllib.parse import urlencode

from django.db.models import Case, QuerySet, When
from django.urls import reverse
from pydantic import BaseModel

from runs.factor_agent import reasons
from runs.factor_agent.diagnosis import RULES, Symptom
from runs.factor_agent.models import Campaign, Tally, Topic
from runs.factor_agent.views.trials import TrialRef, reference

NAMED_IN_A_FINDING = 10
LISTED_IN_A_REFUSAL = 100


class Loss(BaseModel):
    kind: str
    title: str
    trials: int
    url: str


class FunnelStage(BaseModel):
    stage: str
    entered: int
    lost: int
    losses: list[Loss]


class Yield(BaseModel):
    mechanism: str
    trials: int
    evaluated: int
    accepted: int
    url: str


class Refusal(BaseModel):
    """Trials that were never evaluated, for one reason give or take its numbers."""

    key: str
    stage: str
    reason: str
    count: int
    url: str


class RefusalDetail(Refusal):
    rounds: list[int]
    trials: list[TrialRef]


class Resembled(reasons.Named):
    trials: int


class Finding(BaseModel):
    rule: str
    trials: int
    seen: str
    do: str
    factors: list[Resembled]
    url: str


def trials_url(campaign: Campaign, **query: str) -> str:
    return f"{reverse('run-tab', args=[campaign.pk, 'trials'])}?{urlencode(query)}"


def funnel(campaign: Campaign) -> list[FunnelStage]:
    losses: dict[str, list[Loss]] = defaultdict(list)
    for tally in _largest(campaign, Topic.KIND).exclude(text=reasons.ACCEPTED):
        kind = tally.text
        url = trials_url(campaign, kind=kind)
        loss = Loss(kind=kind, title=reasons.KIND_TITLES[kind], trials=tally.trials, url=url)
        losses[reasons.KIND_STAGES.get(kind, reasons.OTHER)].append(loss)
    stages, left = [], campaign.run.candidate_count
    for stage in dict.fromkeys([*reasons.STAGES, *losses]):
        lost = sum(loss.trials for loss in losses[stage])
        stages.append(FunnelStage(stage=stage, entered=left, lost=lost, losses=losses[stage]))
        left -= lost
    return stages


def yields(campaign: Campaign) -> list[Yield]:
    return [
        Yield(
            mechanism=tally.text,
            trials=tally.trials,
            evaluated=tally.evaluated,
            accepted=tally.accepted,
            url=trials_url(campaign, mechanism=tally.text),
        )
        for tally in _largest(campaign, Topic.MECHANISM)[:30]
    ]


def refusal_groups(campaign: Campaign) -> QuerySet[Tally]:
    stage = Case(
        *(When(stage=name, then=n) for n, name in enumerate(reasons.STAGES)), default=len(reasons.STAGES)
    )
    return campaign.tallies.filter(topic=Topic.REFUSAL).order_by(stage, "first")


def commonest_refusals(campaign: Campaign, count: int) -> list[Refusal]:
    return [refusal(campaign, group) for group in _largest(campaign, Topic.REFUSAL)[:count]]


def refusal(campaign: Campaign, group: Tally) -> Refusal:
    url = trials_url(campaign, refusal=group.key)
    return Refusal(key=group.key, stage=group.stage, reason=group.text, count=group.trials, url=url)


def refusal_detail(campaign: Campaign, group: Tally) -> RefusalDetail:
    places = sorted(campaign.trials.filter(refusal=group.key).values_list("round", "slot"))
    return RefusalDetail(
        **dict(refusal(campaign, group)),
        rounds=list(dict.fromkeys(number for number, _ in places)),
        trials=[TrialRef(**reference(campaign.pk, *place)) for place in places[:LISTED_IN_A_REFUSAL]],
    )


def findings(campaign: Campaign) -> list[Finding]:
    """Every rule that fires, the one with the most trials first."""
    counts = dict(campaign.tallies.filter(topic=Topic.SYMPTOM).values_list("text", "trials"))
    resembled = {
        Symptom.known_collisions: _resembled(campaign, Topic.KNOWN_FACTOR, 1),
        Symptom.accepted_collisions: _resembled(campaign, Topic.ACCEPTED_FACTOR, NAMED_IN_A_FINDING),
    }
    found = []
    for name, symptom in Symptom.__members__.items():
        rule, factors, query = RULES[symptom], resembled.get(symptom, []), {"finding": name}
        count, seen, among, total = counts.get(name, 0), rule.seen, "trials", campaign.run.candidate_count
        if symptom is Symptom.known_collisions and factors:
            count, seen, query["q"] = factors[0].trials, f"{seen} {factors[0].label}", factors[0].label
        if symptom is Symptom.below_threshold:
            count, among, total = 0 if campaign.accepted else count, "evaluated trials", campaign.evaluated
        if count > rule.above_count and count * 100 > rule.above_percent * total:
            seen = f"{count:,} of {total:,} {among} ({count / total:.0%}) {seen}."
            url = trials_url(campaign, **query)
            found.append(Finding(rule=name, trials=count, seen=seen, do=rule.do, factors=factors, url=url))
    return sorted(found, key=lambda finding: -finding.trials)


def _largest(campaign: Campaign, topic: Topic) -> QuerySet[Tally]:
    return campaign.tallies.filter(topic=topic).order_by("-trials", "first", "key")


def _resembled(campaign: Campaign, topic: Topic, count: int) -> list[Resembled]:
    tallies = _largest(campaign, topic)[:count]
    return [Resembled(**dict(reasons.named(tally.text)), trials=tally.trials) for tally in tallies]
