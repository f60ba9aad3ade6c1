"""Which of a run's candidates have a word, or a value of a field, in the same way on any database.

Recording a candidate does nothing here. A worker shelves each full block later, and a search reads whatever
is not on shelves yet from the candidates themselves, so it is never out of date.
"""

import time
from collections.abc import Collection, Iterator

from django.db import transaction
from django.db.models import F, QuerySet

from portal import bulk, leases
from portal.celery import Queue, nudge
from runs.finding import words
from runs.models import Run, Shelf

BLOCK = 512
FIELDS = ("island", "generation", "origin", "edit")
TURN_SECONDS = 5


def holding(run: Run, wanted: Collection[str]) -> int:
    """The candidates that have all these words, as an integer with a bit for each number."""
    labels = {words.label_of(word) for word in wanted}
    shelved = run.shelves.filter(label__in=labels, first__lt=run.indexed_count)
    shelves = list(shelved.values_list("first", "label", "entries"))
    with_texts = not all("=" in word for word in wanted)
    for first in range(run.indexed_count, run.candidate_count, BLOCK):
        shelves += [(first, *shelf) for shelf in _shelves(run, first, with_texts) if shelf[0] in labels]
    found = everyone(run)
    for word in wanted:
        own, pattern = words.label_of(word), words.entry_pattern(word)
        blocks = [0] * (run.candidate_count // BLOCK + 1)
        for first, label, entries in shelves:
            if label == own:
                blocks[first // BLOCK] |= words.holders_in(entries, pattern)
        found &= int.from_bytes(b"".join(block.to_bytes(BLOCK // 8, "little") for block in blocks), "little")
    return found


def everyone(run: Run) -> int:
    return (1 << run.candidate_count) - 1


def _shelves(run: Run, first: int, with_texts: bool = True) -> Iterator[tuple[str, str]]:
    block = run.candidates.filter(number__range=(first, first + BLOCK - 1))
    rows = block.values("number", *FIELDS, *(["error", "source__files"] if with_texts else []))
    return words.shelve(
        (
            row["number"] - first,
            [row.get("error", ""), *(row.get("source__files") or {}).values()],
            [words.fact(field, row[field]) for field in FIELDS],
        )
        for row in rows.iterator(chunk_size=64)
    )


def forget_from(run: Run, number: int) -> None:
    """Call on a recorder's run when candidates from this number on are rewritten, renumbered or removed."""
    run.indexed_count = min(run.indexed_count, number - number % BLOCK)
    run.rewrites += 1


def _behind() -> QuerySet[Run]:
    return Run.objects.filter(candidate_count__gte=F("indexed_count") + BLOCK, deleted=False)


def sweep() -> None:
    if _behind().exists():
        nudge(Queue.INGEST, "runs.shelve")


def catch_up() -> None:
    """Works in turns, so that imports on the same queue are not kept waiting."""
    deadline = time.monotonic() + TURN_SECONDS
    with leases.hold("shelving") as lease:
        if not lease:
            return
        for run in _behind().order_by(F("candidate_count") - F("indexed_count"))[:100]:
            while time.monotonic() < deadline and shelve_next(run):
                pass
    sweep()


def shelve_next(run: Run) -> bool:
    """False if no full block is left, or if the run has been rewritten since it was read."""
    first = run.indexed_count
    if first + BLOCK > run.candidate_count:
        return False
    shelves = [(run.pk, first, *shelf) for shelf in _shelves(run, first)]
    unchanged = Run.objects.filter(pk=run.pk, indexed_count=first, rewrites=run.rewrites, deleted=False)
    with transaction.atomic():
        if not unchanged.update(indexed_count=first + BLOCK):
            return False
        run.shelves.filter(first=first).delete()
        bulk.insert(Shelf, ("run", "first", "label", "entries"), shelves)
    run.indexed_count += BLOCK
    return True
