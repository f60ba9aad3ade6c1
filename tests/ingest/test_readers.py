import json
from contextlib import closing

import pytest

from runs import selectors
from tests.ingest.conftest import append
from tests.ingest.peers import START, Shinka, checkpoint, program, traced


@pytest.mark.parametrize("name", ["openevolve", "shinka"])
def test_a_real_run_matches_its_expected_figures(shared, ingest, name):
    expected = json.loads((shared / "samples" / name / "expected.json").read_text())

    [run] = ingest(shared / "samples" / name)

    seed, *children = run.candidates.order_by("number")
    best = run.candidates.get(number=run.best_number)
    assert (run.candidate_count, run.best_score) == (expected["distinct_candidates"], expected["best_score"])
    assert best.key == expected["best_id"]
    assert run.candidate_count - run.valid_count == expected["failed_candidates"]
    assert len({it.island for it in children}) == expected["islands"]
    assert len({it.digest for it in [seed, *children]}) == expected["distinct_sources"]
    assert seed.origin == "seed"
    assert all(len(it.parents) == 1 and it.parents[0] < it.number for it in children)
    detail = selectors.detail(best)
    assert "PARAMS" in detail.files["main.py"]
    assert "prompt removed" in detail.transcript.prompt
    assert (run.call_count, list(run.damage.all())) == (len(children), [])


def test_a_migrant_is_not_counted_and_its_child_descends_from_the_original(tmp_path, ingest):
    seed, child = program("seed", 1, 0), program("child", 2, 5, parent_id="copy")
    checkpoint(tmp_path, 1, seed)
    append(tmp_path / "evolution_trace.jsonl", traced(child))
    ingest(tmp_path)
    checkpoint(tmp_path, 2, program("copy", 1, 3, parent_id="seed", metadata={"migrant": True}))

    [run] = ingest(tmp_path)

    assert list(run.candidates.order_by("number").values_list("key", "parents")) == [
        ("seed", []),
        ("child", [0]),
    ]


def test_openevolve_failures_keep_their_reason_and_are_never_best(tmp_path, ingest):
    checkpoint(
        tmp_path,
        1,
        program("seed", -3, 0),
        program("nan", float("nan"), 1),
        program("slow", 0, 2, metrics={"error": 0.0, "timeout": True}),
        program("crash", 0, 3, metrics={"error": 0.0}, artifact_dir="/elsewhere/artifacts/crash"),
    )
    (tmp_path / "artifacts/crash").mkdir(parents=True)
    (tmp_path / "artifacts/crash/stderr").write_text("NameError")
    (tmp_path / "logs").mkdir()
    append(
        tmp_path / "logs/openevolve_1.log",
        b"2027-01-02 16:49:05,164 - openevolve.process_parallel - WARNING - Iteration 4 error: No diffs\r\n",
        b"2027-01-02 16:49:06,000 - openevolve.controller - INFO - Evolution complete. Best program\r\n",
    )

    [run] = ingest(tmp_path)

    errors = list(run.candidates.order_by("number").values_list("error", flat=True))
    assert errors == ["", "There is no finite combined_score.", "The evaluation timed out.", "NameError"]
    assert (run.best_score, run.state, run.events.get().message) == (
        -3,
        "completed",
        "Iteration 4 error: No diffs",
    )


def test_a_checkpoint_by_itself_is_a_run(shared, ingest):
    [run] = ingest(shared / "samples/openevolve/checkpoints/checkpoint_30")

    assert run.candidate_count == 27


def test_a_checkpoint_that_was_cut_short_gives_its_programs(tmp_path, ingest):
    checkpoint(tmp_path, 1, program("seed", 1, 0))
    (tmp_path / "checkpoints/checkpoint_1/metadata.json").unlink()

    assert ingest(tmp_path)[0].candidate_count == 1


def test_a_program_that_becomes_damaged_is_dropped_until_it_is_mended(tmp_path, ingest):
    programs = program("seed", 1, 0), program("best", 9, 1)
    checkpoint(tmp_path, 1, *programs)
    ingest(tmp_path)
    (tmp_path / "draft").write_text("{")
    (tmp_path / "draft").replace(tmp_path / "checkpoints/checkpoint_1/programs/best.json")

    [run] = ingest(tmp_path)
    assert (run.candidate_count, run.best_score, run.damage.count()) == (1, 1, 1)

    checkpoint(tmp_path, 1, *programs)
    [run] = ingest(tmp_path)
    assert (run.candidate_count, run.best_score, run.damage.count()) == (2, 9, 0)


@pytest.mark.parametrize(("damaged", "reports"), [(1, 1), (2, 0)])
@pytest.mark.parametrize("read_before", [False, True])
def test_one_sound_copy_of_a_program_is_enough(tmp_path, ingest, damaged, reports, read_before):
    for number in (1, 2):
        checkpoint(tmp_path, number, program("seed", 1, 0), program("best", 9, 1))
    if read_before:
        ingest(tmp_path)
    (tmp_path / "draft").write_text("{")
    (tmp_path / "draft").replace(tmp_path / f"checkpoints/checkpoint_{damaged}/programs/best.json")

    [run] = ingest(tmp_path)

    assert (run.candidate_count, run.best_score, run.damage.count()) == (2, 9, reports)


@pytest.fixture
def shinka(tmp_path):
    writer = Shinka(tmp_path)
    with closing(writer.database):
        writer.add("seed", None, 1)
        yield writer


def test_an_incorrect_program_is_never_best_and_copies_are_not_counted(shinka, tmp_path, ingest):
    shinka.add("copy", None, 1, _spawned_island=True, _spawned_from_program_id="seed")
    shinka.add("cheat", "copy", 9, correct=False, model_name="local/m@http://me:secret@host/v1")
    (tmp_path / "gen_2/results").mkdir(parents=True)
    (tmp_path / "gen_2/results/correct.json").write_text('{"error": "Circles overlap"}')

    [run] = ingest(tmp_path)

    cheat = run.candidates.get(key="cheat")
    assert (run.candidate_count, run.best_score, cheat.evaluations.get().score) == (2, 1, 9)
    assert (cheat.parents, cheat.error, cheat.origin, cheat.generation) == (
        [0],
        "Circles overlap",
        "local/m",
        1,
    )


def test_rows_that_change_in_a_live_database_change_here(shinka, tmp_path, ingest):
    ingest(tmp_path)
    shinka.database.execute("UPDATE programs SET island_idx = 3")
    failure = (1, "patch", "failed", '{"failure_reason": "No match"}', START)
    shinka.database.execute("INSERT INTO attempt_log VALUES (1, ?, ?, ?, ?, ?)", failure)
    ingest(tmp_path)
    shinka.add("next", "seed", 2)

    [run] = ingest(tmp_path)

    assert (run.candidates.get(key="seed").island, run.best_score) == (3, 2)
    assert run.events.get().message == "Proposal 1 failed at patch: No match"


def test_a_row_that_goes_bad_is_dropped_and_hides_no_other(shinka, tmp_path, ingest):
    shinka.add("bad", "seed", 5)
    shinka.add("good", "seed", 2)
    ingest(tmp_path)
    shinka.database.execute("UPDATE programs SET metadata = '{' WHERE id = 'bad'")

    [run] = ingest(tmp_path)

    assert (run.candidate_count, run.damage.get().line) == (2, 2)


def test_another_database_at_the_same_path_is_another_run(shinka, tmp_path, ingest):
    [first] = ingest(tmp_path)
    shinka.database.execute("UPDATE programs SET id = 'other', combined_score = 0.5")

    [second] = ingest(tmp_path)

    assert (first.candidates.get().score, second.candidates.get().score) == (1, 0.5)


def test_a_campaign_begun_at_another_time_is_another_run(tmp_path, ingest):
    def opened(*days):
        versions = [{"opened_at": f"2027-01-0{day}T00:00:00+00:00"} for day in days]
        (tmp_path / "snapshot.json").write_text(json.dumps({"versions": versions}))
        return ingest(tmp_path)

    assert opened(1) == opened(1, 2) != opened(3)


def test_a_view_in_place_of_the_table_is_not_run(shinka, tmp_path, ingest):
    endless = "WITH RECURSIVE n(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n) SELECT id FROM n"
    shinka.database.executescript(f"DROP TABLE programs; CREATE VIEW programs AS {endless}")

    assert "cannot be read as ShinkaEvolve's database" in ingest(tmp_path)[0].damage.get().message


def test_a_file_that_is_no_database_is_reported(tmp_path, ingest):
    (tmp_path / "programs.sqlite").write_text("version https://git-lfs.github.com/spec/v1\n")

    assert "not a database" in ingest(tmp_path)[0].damage.get().message
