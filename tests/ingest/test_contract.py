import os

import pytest

from portal import leases
from portal.models import Lease
from runs.ingest.folders import DiskFolder
from runs.ingest.reading import Reading
from tests.ingest.conftest import append, trial


def rows(run):
    return list(run.candidates.order_by("number").values_list("key", "score", "parents", "is_record"))


def damage(run):
    return [str(each) for each in run.damage.all()]


def test_a_torn_line_is_read_once_it_is_finished(folder, ingest):
    append(folder / "trials.jsonl", trial("a", 1), trial("b", 2)[:9])
    [run] = ingest(folder)
    assert (run.candidate_count, run.damage.get().line) == (1, 2)

    append(folder / "trials.jsonl", trial("b", 2)[9:])
    [run] = ingest(folder)
    assert (run.candidate_count, run.best_score, damage(run)) == (2, 2, [])


def test_damage_stays_with_its_line_or_file(folder, ingest):
    append(folder / "trials.jsonl", trial("a", 1), b"{oops\n", b'{"id": "x"}\n', trial("b", float("nan")))
    (folder / "calls/1.json").write_text("")
    (folder / "calls/2.json").write_text('{"tokens": 5}')

    [run] = ingest(folder)

    assert (run.candidate_count, run.valid_count, run.prompt_tokens) == (2, 1, 5)
    assert [(each.path, each.line) for each in run.damage.all()] == [
        ("calls/1.json", 0),
        ("trials.jsonl", 2),
        ("trials.jsonl", 3),
    ]
    assert damage(run)[2] == "trials.jsonl, line 3: The field 'score' is missing."


def test_a_parent_that_comes_later_is_linked_in_its_place(folder, ingest):
    append(folder / "trials.jsonl", trial("a", 1), trial("b", 1, "c", "a"))
    ingest(folder)
    append(folder / "trials.jsonl", trial("c", 1))

    assert ingest(folder)[0].candidates.get(key="b").parents == [2, 0]


def test_a_lowered_score_passes_the_record_on(folder, ingest):
    append(folder / "trials.jsonl", trial("a", 1), trial("b", 9), trial("c", 5))
    ingest(folder)
    append(folder / "trials.jsonl", trial("b", None))

    [run] = ingest(folder)

    assert rows(run) == [("a", 1, [], True), ("b", None, [], False), ("c", 5, [], True)]
    assert (run.candidate_count, run.valid_count, run.best_score, run.best_number) == (3, 2, 5, 2)


def test_a_replacement_that_differs_far_from_its_end_is_read_afresh(folder, ingest):
    filler = [trial(str(number), 0) for number in range(300)]
    append(folder / "trials.jsonl", trial("a", 1), *filler)
    ingest(folder)
    append(folder / "draft", trial("a", 7), *filler, trial("z", 0))
    (folder / "draft").replace(folder / "trials.jsonl")

    [run] = ingest(folder)

    assert (run.candidate_count, run.best_score) == (302, 7)


@pytest.mark.parametrize("block", [16, 1 << 20])
def test_a_line_over_the_limit_is_passed_over_by_name(folder, ingest, monkeypatch, block):
    monkeypatch.setenv("SKERRY_MAX_DOCUMENT_BYTES", "100")
    monkeypatch.setattr("runs.ingest.tails.BLOCK", block)
    append(folder / "trials.jsonl", trial("a", 1), trial("x" * 500, 9), trial("b", 2))

    [run] = ingest(folder)

    assert [row[0] for row in rows(run)] == ["a", "b"]
    assert "line 2" in damage(run)[0]
    assert "SKERRY_MAX_DOCUMENT_BYTES" in damage(run)[0]


def test_links_and_pipes_are_not_opened(folder, ingest, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/toy.json").write_text('{"tokens": 5}')
    (folder / "calls/1.json").symlink_to(tmp_path / "outside/toy.json")
    (folder / "elsewhere").symlink_to(tmp_path / "outside")
    os.mkfifo(folder / "trials.jsonl")

    [run] = ingest(folder)

    assert run.call_count == 0
    assert ["link, pipe or device" in text for text in damage(run)] == [True, True]
    assert DiskFolder(folder).stat("elsewhere/toy.json") is None
    assert DiskFolder(folder).stat("../../outside/toy.json") is None


def test_a_worker_that_lost_its_lease_writes_nothing(folder, ingest):
    [run] = ingest(folder)
    with leases.hold("test") as lease:
        Lease.objects.all().delete()
        with pytest.raises(leases.LeaseLostError), Reading(run.pk, DiskFolder(folder), lease).commit():
            pytest.fail("the transaction was entered")
