"""OpenEvolve's output directory. A checkpoint holds only the survivors, so all are joined, with the trace."""

import base64
import glob
import re
from contextlib import suppress
from datetime import datetime
from pathlib import PurePosixPath
from posixpath import dirname, join
from typing import Any

from django.utils import timezone
from pydantic import BaseModel

from runs.ingest.contract import (
    Entry,
    FoundCall,
    FoundCandidate,
    FoundEvaluation,
    Layout,
    Reader,
    Reading,
    Status,
    Store,
    parse_json,
)
from runs.ingest.folders import natural_order
from runs.ingest.models import Damage
from runs.models import Event, Level
from runs.readers.common import Count, Key, Moment, Text, kept, number, program_name, status

CHECKPOINTS = "checkpoints/checkpoint_*"
LOGS = "logs/openevolve_*.log"
TRACE = "evolution_trace.jsonl"
_LOG_LINE = re.compile(r"(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d,\d+) - \S+ - (\w+) - (.*)")


class Usage(BaseModel):
    prompt_tokens: Count | None = None
    completion_tokens: Count | None = None
    model: Text = ""


class Metadata(BaseModel):
    island: Count | None = None
    changes: Text = ""
    migrant: bool = False
    token_usage: Usage | None = None


class Prompt(BaseModel):
    system: Text = ""
    user: Text = ""
    responses: list[Text] = []


class Program(BaseModel):
    id: Key
    code: Text
    timestamp: Moment
    parent_id: Key | None = None
    language: Text = "python"
    generation: Count | None = None
    metrics: dict[str, Any] = {}
    metadata: Metadata = Metadata()
    prompts: dict[str, Prompt] | None = None
    artifacts: dict[str, Any] = {}
    artifact_dir: Text = ""


def _program(data: bytes) -> Program:
    found = parse_json(data)
    return Program.model_validate({**found, "artifacts": parse_json(found.get("artifacts_json") or "{}")})


def _traced(line: bytes) -> Program:
    step = parse_json(line)
    return Program(
        id=step["child_id"],
        code=step.get("child_code"),
        timestamp=step["timestamp"],
        parent_id=step["parent_id"],
        generation=step.get("generation"),
        metrics=step["child_metrics"],
        metadata=Metadata.model_validate({**(step.get("metadata") or {}), "island": step.get("island_id")}),
        prompts={"": Prompt(**step["prompt"], responses=[step.get("llm_response")])}
        if step.get("prompt")
        else None,
        artifacts=step.get("artifacts") or {},
    )


class _OutdatedError(Exception):
    """Some rows came from content that is no longer there."""


def read(reading: Reading) -> Status:
    checkpoints = [*reading.folder.glob("programs"), *reading.folder.glob(f"{CHECKPOINTS}/programs")]
    logs = [entry.path for entry in reading.folder.glob(LOGS)]
    ends = [*checkpoints[:1], *checkpoints[-1:]]
    names = {name for it in ends for name in reading.folder.children(it.path) if name.endswith(".json")}
    reading.identify({*logs, *names})
    try:
        for programs in checkpoints:
            _read_checkpoint(reading, programs)
        _read_trace(reading)
        completed = _read_logs(reading, logs)
    except _OutdatedError:
        reading.start_over()
        return read(reading)
    if reading.recall("untidy"):
        with reading.commit() as store:
            store.redirect_parents(_originals(reading.recall("migrants", {})))
            store.number_by_time()
            reading.remember("untidy", False)
    return status(reading, completed=completed)


def _read_checkpoint(reading: Reading, programs: Entry) -> None:
    """Each checkpoint repeats most of the one before. A program is taken from the first that has it."""
    folder, checkpoint = programs.path, dirname(programs.path)
    metadata = reading.folder.stat(join(checkpoint, "metadata.json"))  # written after the programs
    stamps = [programs.stamp, metadata and metadata.stamp]
    if reading.recall(folder) == stamps:
        return
    sources = _taken_from(reading, [name.removesuffix(".json") for name in reading.folder.children(folder)])
    earlier = {source for source in set(sources.values()) if natural_order(source) < natural_order(folder)}
    repeats = {f"{key}.json" for key, source in sources.items() if source in earlier}
    for batch in reading.changed(f"{glob.escape(folder)}/*.json", _program, without=repeats):
        found = {program.id: program for _, program in batch.files}
        damaged = [PurePosixPath(path).stem for path in batch.damage]
        taken = _taken_from(reading, [*found, *damaged])
        if any(taken.get(key) == folder for key in damaged):
            raise _OutdatedError
        first = [
            it for key, it in found.items() if natural_order(taken.get(key, folder)) >= natural_order(folder)
        ]
        migrants = {it.id: it.parent_id for it in first if it.metadata.migrant}
        new = [it for it in first if not it.metadata.migrant]
        for program in new:
            program.artifacts |= _large_artifacts(reading, program, checkpoint)
        with reading.commit(batch) as store:
            _put(reading, store, new)
            reading.remember_many({f"saved {program.id}": folder for program in first})
            if migrants:
                reading.remember("migrants", reading.recall("migrants", {}) | migrants)
    if not Damage.objects.filter(run=reading.run_id, path__startswith=f"{folder}/").exists():
        with reading.commit():
            reading.remember(folder, stamps)


def _read_trace(reading: Reading) -> None:
    for chunk in reading.tail(TRACE, _traced):
        if chunk.restarted:
            raise _OutdatedError
        taken = _taken_from(reading, [line.value.id for line in chunk.lines])
        with reading.commit(chunk) as store:
            _put(reading, store, [line.value for line in chunk.lines if line.value.id not in taken])


def _taken_from(reading: Reading, keys: list[str]) -> dict[str, str]:
    notes = reading.recall_many(f"saved {key}" for key in keys)
    return {note.removeprefix("saved "): folder for note, folder in notes.items()}


def _put(reading: Reading, store: Store, programs: list[Program]) -> None:
    store.put_calls(filter(None, map(_call, programs)))
    store.put_candidates(map(_candidate, programs))
    reading.remember("untidy", True)


def _originals(migrants: dict[str, str | None]) -> dict[str, str]:
    originals = {}
    for copy in migrants:
        chain = [copy]
        while (source := migrants.get(chain[-1])) and source not in chain:
            chain.append(source)
        originals[copy] = chain[-1]
    return originals


def _large_artifacts(reading: Reading, program: Program, checkpoint: str) -> dict[str, str]:
    """`artifact_dir` is a path on the writer's machine, so they are looked for within the run."""
    places = (
        [join(base, "artifacts", program.id) for base in ("", checkpoint)] if program.artifact_dir else []
    )
    return {
        name: reading.load(f"{place}/{name}", lambda data: kept(data.decode(errors="replace"))) or ""
        for place in places
        for name, is_folder in sorted(reading.folder.children(place).items())
        if not is_folder
    }


def _call(program: Program) -> FoundCall | None:
    if not (program.prompts or program.metadata.token_usage):
        return None
    usage, prompts = program.metadata.token_usage or Usage(), program.prompts or {}
    # With LLM feedback on, a second prompt asks a model to judge the program.
    prompt = next((it for name, it in prompts.items() if name != "evaluation"), Prompt())
    return FoundCall(
        program.id,
        usage.model,
        prompt.system,
        prompt.user,
        "\n\n".join(prompt.responses),
        usage.prompt_tokens,
        usage.completion_tokens,
        created_at=program.timestamp,
    )


def _candidate(program: Program) -> FoundCandidate:
    score, usage = number(program.metrics.get("combined_score")), program.metadata.token_usage
    artifacts = {name: _artifact_text(value) for name, value in program.artifacts.items()}
    error = ""
    if score is None:
        stated = program.metrics.get("error")
        error = (
            ("The evaluation timed out." if program.metrics.get("timeout") else "")
            or artifacts.get("stderr")
            or (stated if isinstance(stated, str) else "")
            or (
                "The evaluation failed."
                if "error" in program.metrics
                else "There is no finite combined_score."
            )
        )
    output = kept("\n\n".join(f"{name}:\n{text}" for name, text in artifacts.items()))
    return FoundCandidate(
        program.id,
        {program_name(program.language): program.code} if program.code else {},
        score,
        ((usage and usage.model) or "model") if program.parent_id else "seed",
        error=error,
        edit=_edit(program),
        parents=[program.parent_id] if program.parent_id else [],
        island=program.metadata.island,
        generation=program.generation,
        created_at=program.timestamp,
        call=program.id,
        evaluations=[FoundEvaluation(score, score is not None, kept(error), "", program.metrics, output)],
    )


def _edit(program: Program) -> str:
    """The prompt's template says which was asked for. Without prompts, the summary of the changes does."""
    templates, changes = program.prompts or {}, program.metadata.changes
    if "full_rewrite_user" in templates or changes == "Full rewrite":
        return "rewrite"
    return "diff" if "diff_user" in templates or changes.startswith("Change 1:") else ""


def _artifact_text(value: Any) -> str:
    if isinstance(value, dict) and "__bytes__" in value:
        with suppress(ValueError, TypeError):
            return base64.b64decode(value["__bytes__"]).decode(errors="replace")
    return str(value)


def _log_line(line: bytes) -> tuple[datetime, str, str] | None:
    if not (match := _LOG_LINE.match(line.decode(errors="replace").rstrip())):
        return None
    return timezone.make_aware(datetime.fromisoformat(match[1])), match[2], match[3]  # it names no zone


def _read_logs(reading: Reading, paths: list[str]) -> bool:
    """Unusable answers are recorded nowhere else. Returns whether the latest log reaches the run's end."""
    for path in paths:
        for chunk in reading.tail(path, _log_line):
            if chunk.restarted:
                with reading.commit() as store:
                    store.run.events.all().delete()
                    for each in paths:
                        reading.rewind(each)
                        reading.remember(each, False)
                return _read_logs(reading, paths)
            lines = [line.value for line in chunk.lines if line.value]
            with reading.commit(chunk) as store:
                Event.objects.bulk_create(
                    Event(run=store.run, at=at, level=Level.WARNING, message=kept(message))
                    for at, level, message in lines
                    if level in ("WARNING", "ERROR")
                )
                if any("Evolution complete" in message for _, _, message in lines):
                    reading.remember(path, True)
    return bool(paths and reading.recall(paths[-1]))


_UUID = "-".join("[0-9a-f]" * length for length in (8, 4, 4, 4, 12))
READER = Reader(
    "OpenEvolve",
    Layout(
        markers=[f"{CHECKPOINTS}/programs/*.json", LOGS, f"programs/{_UUID}.json"],
        files=[
            *(
                f"{base}{it}"
                for base in (f"{CHECKPOINTS}/", "")
                for it in ("metadata.json", "programs/*.json")
            ),
            *(f"{CHECKPOINTS}/artifacts/*/*", "artifacts/*/*", TRACE, LOGS),
        ],
        watch=[f"{CHECKPOINTS}/metadata.json", f"{CHECKPOINTS}/programs", "metadata.json", TRACE, LOGS],
        skip=["best"],
    ),
    read,
)
