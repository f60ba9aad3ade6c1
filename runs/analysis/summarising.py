"""The worker's side of summaries. Recording a candidate does none of this."""

import time

from django.db import transaction
from django.db.models import F

from portal import leases
from portal.celery import Queue, nudge
from runs.analysis.course import Course
from runs.analysis.failures import Causes
from runs.analysis.metrics import Columns
from runs.analysis.yields import Tallies
from runs.models import Run, Summary

TASK, LEASES = "analysis.summarise", "summary:"
MARGIN = 128
"""The latest candidates are left out, as they are the ones that get flagged, replaced or renumbered."""
FEWEST, MOST = 256, 10_000
"""Candidates in one step."""
RUNS_AT_ONCE = 20
SECONDS_A_TASK = 2
"""Imports share the queue."""


def sweep() -> None:
    behind = Run.objects.filter(candidate_count__gte=F("summarised") + MARGIN + FEWEST, deleted=False)
    for run_id in behind.order_by("?").values_list("pk", flat=True)[:RUNS_AT_ONCE]:
        nudge(Queue.INGEST, TASK, run_id)


def summarise(run_id: int) -> None:
    deadline = time.monotonic() + SECONDS_A_TASK
    with leases.hold(f"{LEASES}{run_id}") as lease:
        while (goes_on := lease and step(run_id)) and time.monotonic() < deadline:
            pass
    if goes_on:
        nudge(Queue.INGEST, TASK, run_id)


def step(run_id: int) -> bool:
    """Save the summaries of some more candidates. Returns whether there is more to do now."""
    if not (run := Run.objects.filter(pk=run_id, deleted=False).first()):
        return False
    course = Course.saved(run)
    parts = [course, Columns.saved(run), Tallies.saved(run), Causes.saved(run)]
    if len({part.upto for part in parts}) > 1:  # they were dropped while they were read
        course = Course()
        parts = [course, Columns(), Tallies(), Causes()]
    first, end = course.upto, run.candidate_count - MARGIN
    upto, contents = first, dict[str, bytes]()
    if end - first >= FEWEST:
        upto = min(end, first + MOST)
        for part in parts:
            part.extend(run, upto)
            contents |= {part.name: part.model_dump_json().encode(), **part.fresh_contents()}
    with transaction.atomic():
        unchanged = Run.objects.filter(pk=run_id, rewrites=run.rewrites, summarised=run.summarised)
        if not unchanged.update(summarised=upto):
            return False
        run.summaries.filter(upto__gt=first).delete()
        Summary.objects.bulk_create(
            Summary(run=run, part=name, upto=upto, until=course.clock, content=content)
            for name, content in contents.items()
        )
        _thin(run, [part.name for part in parts], upto)
    return end - upto >= FEWEST


def _thin(run: Run, names: list[str], latest: int) -> None:
    """Keep one for each doubling of age, so that a change costs work in proportion to how far back it is."""
    rows = run.summaries.filter(part__in=names)
    newest_first = rows.order_by("-upto").values_list("upto", flat=True)
    rows.exclude(upto__in={(latest - upto).bit_length(): upto for upto in newest_first}.values()).delete()
