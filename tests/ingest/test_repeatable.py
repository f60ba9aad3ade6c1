"""Any sequence of partial ingests, kills and retries ends in the same rows as one clean ingest."""

import contextlib
import json
import tempfile
from pathlib import Path
from unittest.mock import patch

import pytest
from django.db import transaction
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from portal.errors import NetworkError
from runs.ingest import draining, scanning, services
from runs.ingest.models import Origin
from runs.ingest.reading import Reading
from runs.ingest.sending import Mirror
from runs.models import Run
from tests.ingest.conftest import append, trial
from tests.ingest.peers import checkpoint_files, program, traced

# Shrinking a failure would take minutes.
quick = settings(max_examples=9, suppress_health_check=list(HealthCheck), phases=["generate"])


class Killed(BaseException):
    pass


@contextlib.contextmanager
def killed_in_commit(number):
    """After that commit's rows are written, and before they last."""
    real, count = Reading.commit, iter(range(10**6))

    @contextlib.contextmanager
    def commit(reading, *consumed):
        with real(reading, *consumed) as store:
            yield store
            if next(count) == number:
                raise Killed

    with patch.object(Reading, "commit", commit), contextlib.suppress(Killed):
        yield


def rows(run):
    run = Run.objects.get(pk=run.pk)
    facts = ("number", "key", "score", "parents", "is_record", "source__files", "evaluations__score")
    return (
        (
            run.candidate_count,
            run.valid_count,
            run.best_score,
            run.best_number,
            run.call_count,
            run.prompt_tokens,
        ),
        list(run.candidates.order_by("number").values_list(*facts)),
        sorted(run.calls.values_list("key", "prompt_tokens")),
        list(run.damage.values_list("path", "line", "message")),
    )


@pytest.fixture(params=["folder", "mirror"])
def check(request, toy_format, team, site_admin, wire, ingest, monkeypatch):
    """Runs a writer's steps, with an ingest for each (commit, message) pair among them that meets a fault."""
    monkeypatch.setattr("runs.ingest.tails.BLOCK", 60)
    monkeypatch.setattr("runs.ingest.reading.BATCH_FILES", 2)
    monkeypatch.setattr("runs.ingest.sending.REQUEST_BYTES", 200)
    monkeypatch.setattr("runs.ingest.sending.SEARCH_SECONDS", 0)
    monkeypatch.setattr("runs.ingest.folders.SETTLING_SECONDS", 0)

    def check(steps):
        with tempfile.TemporaryDirectory() as scratch, transaction.atomic():
            folder = Path(scratch).resolve() / "run"
            folder.mkdir()
            if request.param == "folder":
                feed = services.add_root(actor=site_admin, team=team, path=scratch)
            else:
                mirror = Mirror(wire.client, folder.parent, None, may_be_empty=True)

            def attempt(commit=None, message=None):
                wire.drop_in = message
                with contextlib.suppress(NetworkError):
                    scanning.search(feed) if request.param == "folder" else list(mirror.sync(files=True))
                wire.drop_in = None
                with killed_in_commit(commit):
                    draining.drain()

            for step in steps:
                step(folder) if callable(step) else attempt(*step)
            attempt()
            origin = Origin.objects.get()
            assert (origin.problem, origin.due) == ("", False)
            assert rows(origin.run) == rows(ingest(folder)[0])
            transaction.set_rollback(True)

    return check


def write(name, content):
    def step(folder):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / "draft").write_bytes(content)
        (folder / "draft").replace(folder / name)

    return step


def add(name, content):
    return lambda folder: append(folder / name, content)


def resume(lines):
    """Drops what follows the lines that count, by replacing the file."""

    def step(folder):
        kept = (folder / "trials.jsonl").read_bytes().splitlines(keepends=True)[:lines]
        write("trials.jsonl", b"".join(kept))(folder)

    return step


def crash(length):
    def step(folder):
        with (folder / "trials.jsonl").open("rb+") as file:
            file.truncate(max(0, file.seek(0, 2) - length))

    return step


faults = st.tuples(st.none() | st.integers(0, 5), st.none() | st.integers(0, 9))
keys = st.sampled_from("abcdef")
lines = st.builds(
    lambda key, score, parents: trial(key, score, *parents),
    keys,
    st.none() | st.integers(0, 4),
    st.lists(keys, max_size=2),
)
calls = st.sampled_from(["calls/1.json", "calls/2.json", "calls/3.json"])


@st.composite
def campaigns(draw):
    steps = [write("toy.json", b"{}"), add("trials.jsonl", b"")]
    for _ in range(draw(st.integers(2, 6))):
        text = b"".join(draw(st.lists(lines | st.just("坏\n".encode()), min_size=1, max_size=4)))
        cut = draw(st.integers(0, len(text)))
        steps += [add("trials.jsonl", text[:cut]), draw(faults), add("trials.jsonl", text[cut:])]
        steps += draw(
            st.lists(
                st.one_of(
                    faults,
                    st.builds(crash, st.integers(1, 60)),
                    st.builds(resume, st.integers(0, 6)),
                    st.builds(
                        write, calls, st.integers(0, 99).map(lambda n: json.dumps({"tokens": n}).encode())
                    ),
                    st.builds(write, calls, st.just(b'{"tok')),
                    calls.map(lambda name: lambda folder: (folder / name).unlink(missing_ok=True)),
                ),
                max_size=3,
            )
        )
    return steps


@quick
@given(steps=campaigns())
def test_a_writer_that_tears_crashes_and_resumes(check, steps):
    check(steps)


@st.composite
def evolutions(draw):
    """The trace is buffered, so it can be ahead of the checkpoints or behind them."""
    programs, steps, unwritten = [program("0", 0, 0)], [], b""
    for number in range(1, draw(st.integers(3, 7))):
        parent = draw(st.sampled_from(programs))
        if draw(st.booleans()):
            parent = {
                **parent,
                "id": f"copy-{number}",
                "parent_id": parent["id"],
                "metadata": {"migrant": True},
            }
            programs.append(parent)
        programs.append(program(str(number), draw(st.integers(0, 4)), number, parent_id=parent["id"]))
        unwritten += traced(programs[-1])
        cut = draw(st.integers(0, len(unwritten)))
        steps.append(add("evolution_trace.jsonl", unwritten[:cut]))
        unwritten = unwritten[cut:]
        survivors = [programs[0], *(it for it in programs[1:] if draw(st.booleans()))]
        for name, content in checkpoint_files(number, *survivors).items():
            steps += [write(name, content), *([draw(faults)] if draw(st.integers(0, 3)) == 3 else [])]
    return steps


@settings(quick, max_examples=4)
@given(steps=evolutions())
def test_openevolve_with_a_trace_and_evicted_programs(check, steps):
    check(steps)
