import csv
import io
import json
import zipfile

import pytest
from django.urls import reverse

from experiments import services as experiments
from experiments.models import Pin
from portal import tables
from portal.cli.saving import new_folder, save_new
from runs.finding import notes
from runs.models import Candidate, Evaluation, Run
from runs.recorder import NewCandidate, recording
from tests.factories import add_candidates


def table(response):
    return list(csv.DictReader(io.StringIO(response.getvalue().decode("utf-8-sig"), newline="")))


def lines(response):
    return [json.loads(line) for line in response.getvalue().decode().splitlines()]


def add(run, score, files, metrics=None, **facts):
    evaluations = [Evaluation(score=score, valid=True, metrics=metrics)] if metrics else []
    with recording(run.pk) as recorder:
        recorder.add_candidates(
            [NewCandidate(Candidate(score=score, origin="m", **facts), files, evaluations)]
        )
    run.refresh_from_db()


def test_an_export_has_the_filtered_rows_in_order_at_full_precision(client, run):
    add(run, -0.1 - 0.2, {"a.py": "one"}, {"time": 2, "shape": [1, 2]})
    add(run, None, {"a.py": "two"})
    add(run, 5.0, {"a.py": "three"}, {"time": 1})
    add(run, 5.0, {"a.py": "three"}, repeat_of=2)
    path, query = f"/api/v1/runs/{run.pk}/export/", {"valid": "true", "ordering": "-score", "code": "true"}

    rows, documents = table(client.get(path, query)), lines(client.get(path, {**query, "to": "jsonl"}))

    assert [(r["number"], r["score"], r["metrics.time"], r["files"]) for r in rows] == [
        ("2", "5.0", "1", "three"),
        ("3", "5.0", "1", "three"),
        ("0", "-0.30000000000000004", "2", "one"),
    ]
    assert [row["number"] for row in documents] == [2, 3, 0]
    assert documents[2]["metrics"] == {"time": 2, "shape": [1, 2]}
    assert (documents[2]["files"], documents[2]["cost"]) == ({"a.py": "one"}, None)


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", "  =1", "\uff1d1", '=";=1'])
def test_a_formula_stays_text_in_every_cell(client, run, member, text):
    add_candidates(run, [-1.0], text=text)
    Run.objects.filter(pk=run.pk).update(name=text)
    notes.annotate(actor=member, run=run, candidate=run.candidates.get(), changes={"note": text})

    [row] = table(client.get(f"/runs/{run.pk}/export/candidates/"))

    assert {row["origin"], row["model"], row["note"], row[f"metrics.{text}"]} == {f"'{text}"}
    assert row["score"] == "-1.0"
    assert table(client.get("/runs/export/"))[0]["name"] == f"'{text}"


@pytest.mark.parametrize("letter", ["x", "😀"])
def test_a_huge_line_is_cut_to_fit_a_cell_and_whole_in_json_lines(client, run, letter):
    add(run, 1.0, {"a.py": letter * 2**20 + "\0\u2028"})
    path = f"/runs/{run.pk}/export/candidates/?code=true"

    [row], [document] = table(client.get(path)), lines(client.get(f"{path}&to=jsonl"))

    assert tables.LONGEST_CELL < len(row["files"].encode("utf-16-le")) / 2 < 32_767
    assert document["files"]["a.py"] == letter * 2**20 + "\ufffd\u2028"


@pytest.mark.parametrize("scores", [[], [None], [1.0], [-1e307, 1e307, None]])
def test_the_report_stands_alone_and_keeps_markup_as_text(client, run, member, scores):
    markup = "</style></pre><script src=//a></script>"
    add_candidates(run, scores, text=markup)
    Run.objects.filter(pk=run.pk).update(name=markup, note=markup, error=markup)

    html = client.get(f"/api/v1/runs/{run.pk}/report/").getvalue().decode()

    assert "&lt;script" in html
    assert not any(mark in html for mark in ("<script", "<link", "href=", "<img", "url(", "nan", "inf"))
    assert ("<svg" in html) == any(scores)


def test_the_report_shows_a_file_that_the_winner_added_to_the_seed(client, run):
    add_candidates(run, [1.0], text="seed")
    add(run, 2.0, {"init.py": "seed = 0\n", "extra.py": "added = 1\n"})

    html = client.get(f"/api/v1/runs/{run.pk}/report/").getvalue().decode()

    assert "+added = 1" in html.partition("Its changes to the seed")[2]


def test_a_cost_below_a_cent_is_not_shown_as_nothing(client, run):
    Run.objects.filter(pk=run.pk).update(cost=0.0042)

    for address in (reverse("run-report", args=[run.pk]), reverse("admin:runs_run_changelist")):
        assert b"$0.0042" in client.get(address).getvalue()


def unzipped(response):
    archive = zipfile.ZipFile(io.BytesIO(response.getvalue()))
    return {name.partition("/")[2]: archive.read(name) for name in archive.namelist()}


@pytest.mark.parametrize(
    ("files", "replaced"),
    [
        ({"init.py": "best", "prompt.md": "too"}, {"init.py": b"best", "prompt.md": b"too"}),
        ({"the-clouds-name.py": "best"}, {"init.py": b"best"}),
    ],
)
def test_the_winner_takes_the_seeds_place_in_the_version_that_ran(client, run, team, member, files, replaced):
    version = experiments.copy_example(actor=member, team=team, example="template")
    Pin.objects.create(run=run, version=version)
    experiments.edit_file(
        actor=member, experiment=version.experiment, path="later.py", text="", based_on=None
    )
    add(run, 2.0, files)
    add(run, 9.0, {"init.py": "cheat"}, flag="tampered")

    folder = unzipped(client.get(f"/runs/{run.pk}/export/winner/"))

    assert b"scored 2.0" in folder.pop("WINNER.md")
    assert folder == {path: version.text(path).encode() for path in version.files} | replaced


def test_an_imported_winner_comes_alone_and_cannot_leave_its_folder(client, run):
    path = f"/api/v1/runs/{run.pk}/winner/"
    assert "no valid candidate" in client.get(path).json()["msg"]
    add(run, 1.0, {"a.py": "x"})
    add(run, 0.0, {"../a.py": "x"})

    assert set(unzipped(client.get(path))) == {"WINNER.md", "a.py"}
    assert "leaves the folder" in client.get(path, {"number": 1}).json()["msg"]


def test_a_download_replaces_nothing_and_leaves_no_half_file(tmp_path):
    def broken():
        yield b"half"
        raise ConnectionError

    with pytest.raises(ConnectionError):
        save_new(tmp_path, "a.csv", broken())

    assert [new_folder(tmp_path, "b").name for _ in range(2)] == ["b", "b-2"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["b", "b-2"]
