"""What a search will cost, said before its launch."""

import math
import statistics
from dataclasses import dataclass

from django.db.models import Max

from ideasearch.magnus.backend import BACKEND as MAGNUS
from ideasearch.recipe import HEAVY_CALLS, Size
from portal.models import User
from portal.templatetags.portal import rough_duration
from runs.models import ModelCall, Run

CALL_SECONDS = 15  # assumed for a model that has not been timed
STATION_JOB_SECONDS = 20
SANDBOX_SECONDS = 0.02
TIMED_CALLS = 50
RECENT_CALLS = 20_000  # of all models: one that was never asked must not cost a look at every call


@dataclass(frozen=True)
class Estimate:
    model_calls: int
    evaluator_jobs: int
    seconds: float

    @property
    def is_heavy(self) -> bool:
        return self.model_calls >= HEAVY_CALLS

    def __str__(self) -> str:
        return (
            f"Up to {self.model_calls:,} model calls and {self.evaluator_jobs:,} evaluator jobs, "
            f"in about {rough_duration(self.seconds)}."
        )


def estimate(actor: User, size: Size) -> Estimate:
    call = _call_seconds(actor, size)
    if size.backend == MAGNUS:  # which scores seeds in turn, and waits at the end of each cycle
        waves = size.cycles * math.ceil(size.islands * size.interactions / size.samplers)
        seconds = (1 + len(size.seeds)) * STATION_JOB_SECONDS + waves * (call + STATION_JOB_SECONDS)
    else:
        scoring = STATION_JOB_SECONDS if size.evaluator_blueprint_id else 0
        waves = math.ceil(size.calls / (size.concurrency or size.samplers))
        seconds = scoring + waves * (call + scoring) + size.evaluations * SANDBOX_SECONDS
    return Estimate(size.calls * size.rounds, size.evaluations * size.rounds, seconds * size.rounds)


def _call_seconds(actor: User, size: Size) -> float:
    names = [model.name for model in size.models if model.name != model.provider]
    if size.models and not names:
        return 0  # built in
    runs = list(Run.visible_to(actor).values_list("pk", flat=True)[:TIMED_CALLS])
    since = ModelCall.objects.aggregate(latest=Max("pk", default=0))["latest"] - RECENT_CALLS
    calls = ModelCall.objects.filter(pk__gt=since, run__in=runs, model__in=names).order_by("-pk")
    timed = [seconds for seconds in calls.values_list("seconds", flat=True)[:TIMED_CALLS] if seconds]
    return statistics.median(timed) if timed else CALL_SECONDS
