"""What a candidate must score in each cheap stage to go on to the next."""

import math
from collections.abc import Sequence

from fleet.models import Job
from fleet.sandbox.skerry_contracts import STAGES, stage_name
from runs.models import Evaluation


def bars_for(job: Job, thresholds: Sequence[float]) -> list[float]:
    """A stage's threshold, or the parent's score there if that is lower.

    Under a fixed bar, a weak seed's children would all be rejected alike, and the search would have no slope
    to climb. What has no parent, such as a seed or a program that is scored again, is evaluated in full.
    """
    if not (thresholds and job.search_id and (parents := job.context.get("parents"))):
        return []
    earlier = Evaluation.objects.filter(candidate__run=job.search_id, candidate__number=parents[0])
    scores = earlier.values_list(f"metrics__{STAGES}", flat=True).first()
    reached = scores if isinstance(scores, dict) else {}
    bars = []
    for number, threshold in enumerate(thresholds, 1):
        parents_score = reached.get(stage_name(number))
        bars.append(min(threshold, parents_score) if isinstance(parents_score, int | float) else -math.inf)
    return bars
