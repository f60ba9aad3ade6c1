"""Reads a folder whose climb.jsonl has lines like {"step": 3, "x": 1.5, "score": -30.25}."""

from runs.ingest.contract import FoundCandidate, Layout, Reader, Reading, Status, parse_json
from runs.models import RunState

LOG, DONE = "climb.jsonl", "done"


def _candidate(line: bytes) -> FoundCandidate:
    """Whatever this raises is reported on the run, and the other lines are read."""
    step = parse_json(line)
    return FoundCandidate(str(step["step"]), {"x.txt": str(step["x"])}, float(step["score"]), "step")


def read(reading: Reading) -> Status:
    is_done = reading.folder.stat(DONE)  # first, so that no line written before it is missed
    for chunk in reading.tail(LOG, _candidate):
        with reading.commit(chunk) as store:
            if chunk.restarted:
                store.remove_candidates()
            store.put_candidates(line.value for line in chunk.lines)
    return Status(RunState.COMPLETED if is_done else RunState.UNKNOWN)


READER = Reader("Climb log", Layout(markers=[LOG], files=[LOG, DONE]), read)
