import io
import json
import zipfile

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.factories import add_candidates

MARKUP = "<img src=x onerror=alert(1)></script>"


def api(client, run, path="", **query):
    return client.get(f"/api/v1/runs/{run.pk}/{path}", query).json()


def test_ordering_by_score_puts_invalid_candidates_last(client, run):
    add_candidates(run, [None, -2.0, -1.0, -1.0])

    rows = api(client, run, "candidates/", ordering="-score")["results"]

    assert [(row["number"], row["valid"]) for row in rows] == [(2, True), (3, True), (1, True), (0, False)]
    assert api(client, run, "candidates/", valid="false")["count"] == 1


def test_a_candidate_comes_with_its_code_diff_call_and_output(client, run):
    add_candidates(run, [1.0, 2.0])

    candidate = api(client, run, "candidates/1/")

    assert candidate["files"] == {"init.py": "x = 1\n"}
    assert "-x = 0\n+x = 1\n" in candidate["diff"]
    assert (candidate["call"]["prompt"], candidate["evaluations"][0]["output"]) == ("x", "x")


def test_rank_one_is_the_best_and_the_default(client, run):
    add_candidates(run, [1.0, 3.0, None, 2.0])

    assert [row["number"] for row in api(client, run, "results/")] == [1]
    assert [row["number"] for row in api(client, run, "results/", rank=2)] == [3]
    assert [row["rank"] for row in api(client, run, "results/", top=10)] == [1, 2, 3]
    assert client.get(f"/runs/{run.pk}/download/?rank=2").getvalue() == b"x = 3\n"


def test_the_top_n_download_as_a_zip_with_their_scores(client, run):
    add_candidates(run, [1.0, 3.0, 2.0])

    archive = zipfile.ZipFile(io.BytesIO(client.get(f"/runs/{run.pk}/download/?top=2").getvalue()))

    assert archive.read(f"run{run.pk}_rank01.py") == b"x = 1\n"
    assert [row["score"] for row in json.loads(archive.read("scores.json"))] == [3.0, 2.0]


@pytest.mark.parametrize(
    ("path", "query", "cause"),
    [
        ("results/", {"rank": 1, "top": 1}, "not both"),
        ("results/", {"rank": 0}, "rank"),
        ("results/", {"rank": 5}, "no rank 5"),
        ("candidates/", {"ordering": "size"}, "ordering"),
        ("candidates/7/", {}, "No Candidate"),
    ],
)
def test_a_bad_request_names_its_cause(client, run, path, query, cause):
    add_candidates(run, [1.0])

    document = api(client, run, path, **query)

    assert (document["success"], document["error_type"]) == (False, "INVALID_ARGUMENT")
    assert cause in document["msg"]


def test_the_chart_is_sampled_but_keeps_every_record(client, run):
    scores = [0.0] * 2000
    scores[777], scores[1333] = 1.0, 2.0
    add_candidates(run, scores)

    progress = api(client, run, "progress/")

    assert [(p["number"], p["score"]) for p in progress["best"]] == [(0, 0), (777, 1), (1333, 2), (1999, 2)]
    assert len(progress["sample"]) <= 401


@pytest.mark.parametrize("path", ["", "candidates/", "log/", "candidates/1/"])
def test_markup_from_users_and_models_stays_text(client, run, path):
    add_candidates(run, [1.0, 2.0], text=MARKUP)
    run.events.create(message=MARKUP, level="warning")
    run.name = run.error = MARKUP
    run.save()

    page = client.get(f"/runs/{run.pk}/{path}").text

    assert "&lt;img" in page
    assert "<img src=x" not in page + client.get("/runs/run/").text


@pytest.mark.parametrize("path", ["/runs/{}/", "/runs/{}/candidates/", "/api/v1/runs/{}/candidates/"])
def test_queries_do_not_grow_with_candidates(client, run, path):
    counts = []
    for scores in ([1.0, 2.0], map(float, range(60))):
        add_candidates(run, list(scores))
        with CaptureQueriesContext(connection) as queries:
            assert client.get(path.format(run.pk)).status_code == 200
        counts.append(len(queries))

    assert counts[0] == counts[1]


def test_a_poll_sends_nothing_until_the_run_changes(client, run):
    headers = {"HX-Request": "true", "X-Revision": str(run.revision)}
    assert client.get(f"/runs/{run.pk}/", headers=headers).status_code == 204

    add_candidates(run, [1.25])

    assert "1.25" in client.get(f"/runs/{run.pk}/", headers=headers).text


def test_the_schema_and_its_page_are_served_from_here(client):
    assert "/api/v1/runs/{id}/candidates/" in client.get("/api/v1/schema/?format=json").json()["paths"]
    assert "https://" not in client.get("/api/v1/").text
