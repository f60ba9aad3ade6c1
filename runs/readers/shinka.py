"""ShinkaEvolve's results directory. Its database is opened only as a copy, and its pickle never."""

import hashlib
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

from portal import limits
from portal.text import storable
from runs.ingest.contract import (
    Folder,
    FoundCall,
    FoundCandidate,
    FoundEvaluation,
    Layout,
    Reader,
    Reading,
    Status,
    parse_json,
)
from runs.ingest.tails import UNREADABLE, explain
from runs.models import Candidate, Event, Level
from runs.readers.common import Count, Key, Moment, Text, kept, moment, number, program_name, status

DATABASE, JOURNAL, LOG = "programs.sqlite", "programs.sqlite-wal", "evolution_run.log"
PAGE_ROWS = 100
EDITS = {"diff": "diff", "full": "rewrite", "cross": "crossover", "fix": "repair"}

_from_json = BeforeValidator(lambda text: (text and parse_json(text)) or {})


class Exchange(BaseModel):
    system_msg: Text = ""
    msg: Text = ""
    content: Text = ""
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    cost: Any = None


class Metadata(BaseModel):
    model_name: Text = ""
    patch_type: Text = ""
    api_costs: Any = None
    """Of every attempt at this program. `llm_result` is only the last."""
    stdout_log: Text = ""
    stderr_log: Text = ""
    sampling_seconds: float | None = None
    evaluation_seconds: float | None = None
    llm_result: Exchange | None = None
    copied_from: Key | None = Field(None, alias="_original_program_id")
    spawned_from: Key | None = Field(None, alias="_spawned_from_program_id")
    is_copy: bool = Field(False, alias="_is_island_copy")
    is_spawned: bool = Field(False, alias="_spawned_island")


class Program(BaseModel):
    id: Key
    code: Text
    timestamp: Moment
    generation: Count
    parent_id: Key | None = None
    language: Text = "python"
    island_idx: Count | None = None
    combined_score: Any = None
    correct: bool | None = None
    text_feedback: Text = ""
    public_metrics: Annotated[dict[str, Any], _from_json] = {}
    private_metrics: Annotated[dict[str, Any], _from_json] = {}
    metadata: Annotated[Metadata, _from_json] = Metadata()


class _ChangedError(Exception):
    """The database was written to while it was copied, which will bring another reading."""


def read(reading: Reading) -> Status:
    stamps = [entry and entry.stamp for entry in map(reading.folder.stat, (DATABASE, JOURNAL))]
    if stamps != reading.recall("stamps"):
        try:
            with _copy_of(reading.folder) as database:
                _read_programs(reading, database)
                _read_attempts(reading, database)
            with reading.commit():
                reading.remember("stamps", stamps)
                reading.report(DATABASE, "")
        except _ChangedError:
            pass
        except sqlite3.Error as error:
            reading.flag(DATABASE, f"This cannot be read as ShinkaEvolve's database: {error}.")
        except OSError as error:
            reading.flag(DATABASE, explain(error))
    return status(reading, completed=_has_ended(reading))


@contextmanager
def _copy_of(folder: Folder) -> Iterator[sqlite3.Connection]:
    before = folder.stat(DATABASE)
    with tempfile.TemporaryDirectory(prefix="skerry-") as scratch:
        for name in (DATABASE, JOURNAL):
            with (
                suppress(FileNotFoundError),
                folder.open(name) as file,
                Path(scratch, name).open("wb") as copy,
            ):
                shutil.copyfileobj(file, copy, limits.MB)
        if folder.stat(DATABASE) != before:
            raise _ChangedError
        with closing(sqlite3.connect(Path(scratch, DATABASE))) as database:
            database.text_factory = lambda data: data.decode(errors="replace")
            database.row_factory = sqlite3.Row
            database.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, min(limits.DOCUMENT_BYTES.value, 2**31 - 1))
            database.set_authorizer(_only_plain_reads)
            yield database


def _only_plain_reads(action: int, _: Any, __: Any, ___: Any, view: str | None) -> int:
    """A view in place of a table could run any query, for any length of time."""
    allowed = action in (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ) and view is None
    return sqlite3.SQLITE_OK if allowed else sqlite3.SQLITE_DENY


def _read_programs(reading: Reading, database: sqlite3.Connection) -> None:
    """Rows change after they are added, so each page of them is compared with how it last was."""
    ids = [str(row["id"]) for row in database.execute("SELECT id FROM programs ORDER BY rowid")]
    reading.identify(ids[:PAGE_ROWS])
    candidates = Candidate.objects.filter(run=reading.run_id)
    if not set(ids).issuperset(candidates.values_list("key", flat=True)):  # an earlier copy was put back
        reading.start_over()
    originals: dict[str, str] = {}
    depths: dict[str | None, int] = {None: -1}
    rows, first = database.execute("SELECT * FROM programs ORDER BY rowid"), 1
    while page := rows.fetchmany(PAGE_ROWS):
        programs, damage = [], {}
        for line, row in enumerate(page, first):
            try:
                program = Program.model_validate(dict(row))
            except UNREADABLE as error:
                if candidates.filter(key=ids[line - 1]).exists():
                    reading.start_over()
                    return _read_programs(reading, database)
                damage[line] = f"Program {row['id']}: {explain(error)}"
                continue
            facts = program.metadata
            if facts.is_copy or facts.is_spawned:
                source = facts.copied_from or facts.spawned_from or program.id
                originals[program.id] = originals.get(source, source)
                continue
            program.parent_id = program.parent_id and originals.get(program.parent_id, program.parent_id)
            if program.parent_id in depths:
                depths[program.id] = depths[program.parent_id] + 1
            programs.append(program)
        found = [_candidate(reading, program, depths.get(program.id)) for program in programs]
        calls = [call for program in programs if (call := _call(program))]
        digest = hashlib.blake2b(repr((found, calls, damage)).encode(), digest_size=8).hexdigest()
        if reading.recall(f"page {first}") != digest:
            with reading.commit() as store:
                store.put_calls(calls)
                store.put_candidates(found)
                store.run.damage.filter(path=DATABASE, line__range=(first, first + PAGE_ROWS - 1)).delete()
                for line, message in damage.items():
                    reading.report(DATABASE, message, line)
                reading.remember(f"page {first}", digest)
        first += PAGE_ROWS
    with reading.commit() as store:
        store.number_by_time()
    return None


def _model(program: Program) -> str:
    return str(program.metadata.model_name).partition("@http")[0]  # the address may hold a password


def _call(program: Program) -> FoundCall | None:
    if not (said := program.metadata.llm_result):
        return None
    cost = number(program.metadata.api_costs) or number(said.cost) or 0
    return FoundCall(
        *(program.id, _model(program), said.system_msg, said.msg, said.content),
        *(said.input_tokens, said.output_tokens, program.metadata.sampling_seconds, program.timestamp),
        cost=cost if cost > 0 else None,  # ShinkaEvolve writes 0 for a model whose price it does not know
    )


def _candidate(reading: Reading, program: Program, depth: int | None) -> FoundCandidate:
    score, facts = number(program.combined_score), program.metadata
    valid, error = bool(program.correct) and score is not None, ""
    if not program.correct:
        verdict = f"gen_{program.generation}/results/correct.json"
        stated = reading.load(verdict, lambda data: str(parse_json(data).get("error") or ""))
        error = kept(stated or facts.stderr_log or "The evaluator marked it as incorrect.")
    elif not valid:
        error = "There is no finite combined_score."
    metrics = program.public_metrics | (
        {"private": program.private_metrics} if program.private_metrics else {}
    )
    output = kept(facts.stdout_log + facts.stderr_log)
    return FoundCandidate(
        program.id,
        {program_name(program.language): program.code},
        score if valid else None,
        (_model(program) or "model") if program.parent_id else "seed",
        error=error,
        edit=EDITS.get(facts.patch_type, ""),
        parents=[program.parent_id] if program.parent_id else [],
        island=program.island_idx,
        generation=depth,  # ShinkaEvolve's own "generation" counts samples
        created_at=program.timestamp,
        call=program.id,
        evaluations=[
            FoundEvaluation(
                score, valid, error, program.text_feedback, metrics, output, facts.evaluation_seconds
            )
        ],
    )


def _read_attempts(reading: Reading, database: sqlite3.Connection) -> None:
    """Proposals that never reached evaluation go in the run's log."""
    tables = {row["name"] for row in database.execute("SELECT name FROM sqlite_master")}
    query = "SELECT * FROM attempt_log WHERE status = 'failed' ORDER BY id"
    failures = []
    for row in database.execute(query) if "attempt_log" in tables else ():
        at, reason = moment(0), row["details"]
        with suppress(*UNREADABLE):
            at = moment(row["created_at"])
            reason = parse_json(reason)["failure_reason"]
        failures.append(
            (at, storable(kept(f"Proposal {row['generation']} failed at {row['stage']}: {reason}")))
        )
    events = Event.objects.filter(run=reading.run_id)
    logged = list(events.values_list("at", "message"))
    if logged != failures:
        with reading.commit():
            if logged != failures[: len(logged)]:
                events.delete()
                logged = []
            Event.objects.bulk_create(
                Event(run_id=reading.run_id, at=at, level=Level.WARNING, message=message)
                for at, message in failures[len(logged) :]
            )


def _has_ended(reading: Reading) -> bool:
    """A resumed run appends to the same log, so the last sign counts."""
    signs = {b"ASYNC EVOLUTION COMPLETED": True, b"Sampling Summary": False}
    for chunk in reading.tail(LOG, lambda line: [ended for sign, ended in signs.items() if sign in line]):
        seen = [False] * chunk.restarted + [ended for line in chunk.lines for ended in line.value]
        with reading.commit(chunk):
            if seen:
                reading.remember("ended", seen[-1])
    return bool(reading.recall("ended"))


READER = Reader(
    "ShinkaEvolve",
    Layout(
        markers=[DATABASE],
        files=[DATABASE, JOURNAL, LOG, "gen_*/results/correct.json"],
        watch=[DATABASE, JOURNAL, LOG],
        skip=["best"],
    ),
    read,
)
