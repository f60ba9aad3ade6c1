"""Imports a database/: its files are kept as they are, and the ideas are worked out from those."""

from collections.abc import Callable
from typing import Any

from django.db.models import Max, Min

from ideasearch.database import parsing
from ideasearch.diary import Tally
from ideasearch.keys import redactor
from ideasearch.magnus.diagnosis import of_rounds
from ideasearch.models import History, OriginalFile
from portal.bulk import slices
from runs.ingest.contract import FoundCandidate, Layout, Reader, Reading, Status
from runs.ingest.tails import UNREADABLE, explain
from runs.models import Candidate, RunState

FORMAT = "ideasearch"
SHEETS = ["ideas/*/score_sheet*.json", "ideas/score_sheet.json", "score_sheet.json"]
LAYOUT = Layout(
    markers=SHEETS,
    files=["ideas/**", "log/**", "data/**", "pic/**", "score_sheet.json", "*.idea"],
    watch=[*SHEETS, "ideas/backup", parsing.DIARY, "data/*", "pic/*"],
)


def read(reading: Reading) -> Status:
    _keep_files(reading)
    if reading.recall("stale"):
        _derive(reading)
    history = History.objects.filter(pk=reading.run_id).first()
    tally = Tally.model_validate(history.tally if history else {})
    times = Candidate.objects.filter(run=reading.run_id).aggregate(
        first=Min("created_at"), last=Max("created_at")
    )
    if not 0 < tally.started <= tally.finished:  # a database/ does not say how long it was meant to be
        return Status(RunState.UNKNOWN, started_at=times["first"])
    failure = of_rounds(tally, "") if tally.mostly_failed else None
    state, error = (RunState.FAILED, failure.cause) if failure else (RunState.COMPLETED, "")
    return Status(state, error=error, started_at=times["first"], ended_at=times["last"])


def _keep_files(reading: Reading) -> None:
    redact = redactor(reading.run_id)
    for pattern in LAYOUT.files:
        for batch in reading.changed(pattern, bytes):
            rows = []
            for entry, content in batch.files:
                if entry.path.startswith("log/"):
                    content = redact(content.decode(errors="surrogateescape")).encode(
                        errors="surrogateescape"
                    )
                rows.append(OriginalFile(run_id=reading.run_id, path=entry.path, content=content))
            with reading.commit(batch) as store:
                for paths in slices([*batch.removed, *batch.stamps]):
                    store.run.database_files.filter(path__in=paths).delete()
                OriginalFile.objects.bulk_create(rows)
                reading.remember("stale", True)


def _derive(reading: Reading) -> None:
    kept = OriginalFile.objects.filter(run=reading.run_id).exclude(path__startswith="pic/")
    files = {path: bytes(content) for path, content in sorted(kept.values_list("path", "content"))}
    damage: dict[str, str] = {}

    def parsed(wanted: Callable[[str], bool], parse: Callable[[bytes], Any]) -> dict[str, Any]:
        found = {}
        for path in filter(wanted, files):
            try:
                found[path] = parse(files[path])
            except UNREADABLE as error:
                damage[path] = explain(error)
        return found

    sheets = parsed(parsing.is_sheet, parsing.parse_sheet)
    texts = parsed(lambda path: path.endswith(".idea"), lambda data: data.decode("utf-8-sig"))
    scores = parsed(parsing.MODEL_SCORES.__eq__, parsing.parse_model_scores).get(parsing.MODEL_SCORES, {})
    diary, tally = files.pop(parsing.DIARY, b"").decode("utf-8-sig", errors="replace"), Tally()
    tally.read(diary)
    _put(reading, parsing.ideas_in(sheets, texts, diary))
    with reading.commit():
        History.objects.update_or_create(
            {"model_scores": scores, "tally": tally.model_dump()}, run_id=reading.run_id
        )
        for path, message in damage.items():
            reading.report(path, message)
        reading.remember("stale", False)


def _put(reading: Reading, ideas: list[FoundCandidate]) -> None:
    """Files can come in any order, so ideas that an earlier reading numbered otherwise are put anew."""
    keys = list(Candidate.objects.filter(run=reading.run_id).order_by("number").values_list("key", flat=True))
    pairs = enumerate(zip(keys, ideas, strict=False))
    agreed = next((place for place, (key, idea) in pairs if key != idea.key), min(len(keys), len(ideas)))
    if agreed < len(keys):
        with reading.commit() as store:
            store.remove_candidates(first=agreed)
    for some in slices(ideas):
        with reading.commit() as store:
            store.put_candidates(some)


READER = Reader("IdeaSearch", LAYOUT, read)
