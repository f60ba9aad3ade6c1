"""A small format that uses every part of the reader contract."""

from runs.ingest.contract import (
    FoundCall,
    FoundCandidate,
    FoundEvaluation,
    Layout,
    Liveness,
    Process,
    Reader,
    Status,
    parse_json,
)
from runs.models import RunState


def _candidate(line):
    trial = parse_json(line)
    return FoundCandidate(
        trial["id"],
        {"main.py": trial.get("code", "")},
        trial["score"],
        "toy",
        parents=trial.get("parents", []),
        evaluations=[FoundEvaluation(trial["score"], trial["score"] is not None)],
    )


def read(reading):
    for batch in reading.changed("calls/*.json", lambda data: parse_json(data)["tokens"]):
        with reading.commit(batch) as store:
            store.remove_calls([*batch.removed, *batch.damage])
            store.put_calls(FoundCall(entry.path, "model", prompt_tokens=n) for entry, n in batch.files)
    for chunk in reading.tail("trials.jsonl", _candidate):
        with reading.commit(chunk) as store:
            if chunk.restarted:
                store.remove_candidates()
            store.put_candidates(line.value for line in chunk.lines)
    writer = reading.load("toy.json", lambda data: parse_json(data).get("writer"))
    alive = reading.liveness(Process(**writer)) if writer else Liveness.UNKNOWN
    states = {Liveness.RUNNING: RunState.RUNNING, Liveness.GONE: RunState.FAILED}
    return Status(states.get(alive, RunState.UNKNOWN))


READER = Reader("Toy", Layout(["toy.json"], ["toy.json", "trials.jsonl", "calls/*.json"]), read)
