"""A tab for any run, whichever backend or format it came from."""

from itertools import pairwise
from typing import Any

from django.http import HttpRequest

from runs.models import Run
from runs.registries import RunTab

MOST_SHOWN = 50


def gains(request: HttpRequest, run: Run) -> dict[str, Any]:
    records = run.candidates.filter(is_record=True).order_by("-number")[: MOST_SHOWN + 1]
    return {"gains": [(new, new.standing - old.standing) for new, old in pairwise(records)]}


GAINS = RunTab("Gains", "hill_climb/gains.html", gains, applies=lambda run: run.valid_count > 1, live=True)
