from bisect import bisect_left
from datetime import timedelta

import numpy as np
import orjson
import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.large_run import build
from runs.analysis import failures, fitting, lineage, pareto
from runs.models import Flag, ModelCall, Transcript
from runs.recorder import recording
from tests.analysis.conftest import add, catch_up


def call(run, cost, **fields):
    made = ModelCall(model="m", cost=cost, **fields)
    with recording(run.pk) as recorder:
        recorder.add_calls([(made, Transcript())])
    return made


@pytest.fixture
def family(run):
    """The best is 5, by way of 0, 1 and 3, which is a step down."""
    add(run, 1, origin="seed")
    for score, *parents in [(3, 0), (2, 0), (2.5, 1, 2), (None, 3), (4, 3), (0, 2)]:
        add(run, score, *parents)
    return run


def test_the_path_leads_from_the_seed_to_the_best_by_main_parents(api, family):
    found = api(f"runs/{family.pk}/lineage", at=3)

    assert (found["path"], found["previous"], found["next"]) == ([0, 1, 3, 5], 1, 5)
    assert [step["change"] for step in found["nearby"]] == [None, 2, -0.5, 1.5]
    assert [step["children"] for step in found["nearby"]] == [2, 1, 2, 0]
    assert [step["number"] for step in found["children"]] == [5, 4]
    assert api(f"runs/{family.pk}/lineage", at=1)["next_gain"] == 5
    assert api(f"runs/{family.pk}/lineage")["previous_gain"] == 1


def test_a_candidate_off_the_path_gets_its_own_beside_that_of_the_best(api, family):
    found = api(f"runs/{family.pk}/lineage", at=6)

    assert (found["path"], [number for number, _ in found["best_drawn"]]) == ([0, 2, 6], [0, 1, 3, 5])


def test_a_loop_of_parents_ends(api, run):
    add(run, 1, 1)
    add(run, 2, 0)

    assert api(f"runs/{run.pk}/lineage")["path"] == [0, 1]


def test_a_long_path_is_thinned_but_keeps_its_records(api, run, monkeypatch):
    monkeypatch.setattr(lineage, "PATH_POINTS", 2)
    for number in range(40):
        add(run, number if number in (7, 13, 39) else 0, *[number - 1] * (number > 0))

    drawn = {number for number, _ in api(f"runs/{run.pk}/lineage")["drawn"]}

    assert {0, 7, 13, 39} <= drawn
    assert len(drawn) < 20


def test_a_candidate_is_charged_with_all_calls_made_by_its_time(api, run):
    def at(seconds):
        return run.created_at + timedelta(seconds=seconds)

    add(run, 1, created_at=at(0))
    call(run, 0.5, created_at=at(1))  # led to nothing
    add(run, 2, call=call(run, None, created_at=at(2)), created_at=at(3))
    add(run, 3, call=call(run, 0.25, created_at=at(4)), created_at=at(5))

    best = api(f"runs/{run.pk}/progress")["best"]

    assert [(it["calls"], it["cost"], it["seconds"]) for it in best] == [
        (0, None, 0),
        (2, 0.5, 3),
        (3, 0.75, 5),
    ]


def test_yield_counts_a_shared_call_once_and_an_unknown_cost_never_as_zero(api, client, run):
    shared, _unused = call(run, 0.5), call(run, 9)
    add(run, 1, origin="seed")
    add(run, 2, 0, origin="paid", edit="diff", call=shared, island=0)
    add(run, None, 0, origin="paid", edit="diff", call=shared, island=0)
    add(run, 0, 1, origin="local", edit="diff", call=call(run, None), island=1)
    add(run, 9, 1, origin="local", edit="rewrite", call=call(run, None), island=1, flag=Flag.TAMPERED)

    found = api(f"runs/{run.pk}/yields")

    names = ("candidates", "valid", "improved", "best_score", "calls", "cost", "unpriced_calls")
    rows = {it["name"]: tuple(it[name] for name in names) for it in found["by_model"] + found["by_edit"]}
    assert rows["paid"] == (2, 1, 1, 2, 1, 0.5, 0)
    assert rows["local"] == (2, 2, 0, 0, 2, None, 2)
    assert rows["diff"] == (3, 2, 1, 2, 2, 0.5, 1)
    assert [island["best"] for island in found["islands"]] == [[[1, 2]], [[3, 0]]]
    assert found["other_calls"] == 1
    page = client.get(f"/runs/{run.pk}/analysis/").text
    assert ("at least $0.50" in page, "unknown" in page, "$0.00" in page) == (True, True, False)


def test_failures_that_differ_only_in_particulars_are_one_cause(api, run):
    traceback = (
        "Traceback (most recent call last):\n  File \"/a/b.py\", line {0}\nNameError: name 'v{0}' is missing"
    )
    for error in [*map(traceback.format, (1, 22, 333)), "Timed out after 5 s", "Timed out after 5 s", ""]:
        add(run, None, error=error)
    add(run, 1, flag=Flag.UNREPEATED)

    found = api(f"runs/{run.pk}/failures")

    assert [(it["cause"], it["count"], it["first"]) for it in found["causes"]] == [
        ("NameError: name '…' is missing", 3, 0),
        ("Timed out after 5 s", 2, 3),
        ("No reason was given", 1, 5),
        ("Set aside: did not repeat", 1, 6),
    ]


def test_endless_distinct_causes_are_bounded_and_all_counted(api, run, monkeypatch):
    monkeypatch.setattr(failures, "MOST_CAUSES", 2)
    for error in ["a a", "a b", "a c", "a d", "b a", "b b", "c a", "d a"]:
        add(run, None, error=error)

    found = api(f"runs/{run.pk}/failures")

    assert {it["cause"]: it["count"] for it in found["causes"]} == {
        "a a": 1,
        "a b": 1,
        "a …": 2,
        "b …": 2,
        "(other causes)": 2,
    }


values = st.sampled_from([-1e300, -1.0, 0.0, 1.0, 2.0, 3.0, float("nan")])


@given(st.lists(st.tuples(values, values), max_size=25), st.booleans(), st.booleans())
def test_the_front_is_what_no_other_point_dominates(points, high_x, high_y):
    good = {
        n: (x * (2 * high_x - 1), y * (2 * high_y - 1))
        for n, (x, y) in enumerate(points)
        if x == x and y == y
    }
    expected = {
        n
        for n, (x, y) in good.items()
        if not any(a >= x and b >= y and ((a, b) != (x, y) or m < n) for m, (a, b) in good.items())
    }

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pareto, "TRIAL_POINTS", 4)
        front = pareto.Plane(*np.array(points).reshape(-1, 2).T).front(high_x, high_y)

    assert sorted(front) == sorted(expected)


def test_any_two_numeric_metrics_are_plotted_without_invalid_or_flagged_candidates(api, run, small_steps):
    for score, time, flag in [
        (1, 1, ""),
        (2, 5, ""),
        (1.5, 6, ""),
        (None, 0, ""),
        (9, 0, Flag.BANNED),
        (3, 7, ""),
    ]:
        add(run, score, flag=flag, metrics={"private": {"time": time}, "score": 0, "ok": True, "note": "x"})
    add(run, 4)
    catch_up(run)

    found = api(f"runs/{run.pk}/metrics")

    assert found["names"] == ["score", "private.time", "metrics.score"]
    assert (found["x"], found["x_goal"], found["count"]) == ("private.time", "low", 4)
    assert found["front"] == [[5, 7, 3], [1, 5, 2], [0, 1, 1]]
    assert api(f"runs/{run.pk}/metrics", x_goal="high")["front"] == [[5, 7, 3]]


@pytest.mark.parametrize(
    ("path", "status", "cause"),
    [
        ("runs/{}/metrics/?x=speed", 400, "no metric"),
        ("runs/{}/metrics/?x=%00", 400, "Null"),
        ("runs/{}/lineage/?at=99", 404, ""),
        ("runs/{}/lineage/?to=99&at=0", 404, ""),
        ("runs/{}/lineage/?at=99999999999999999999", 400, "at:"),
        ("compare/?runs=1,x", 400, "whole number"),
        ("compare/?runs={},987654", 404, ""),
        ("compare/?runs={}&b=987654", 400, "among"),
        ("compare/?runs=" + ",".join(map(str, range(1, 60))), 400, "1 to 50"),
    ],
)
def test_a_bad_address_is_refused_with_its_cause(client, family, path, status, cause):
    for prefix in ("/", "/api/v1/"):
        response = client.get(prefix + path.format(family.pk))

        assert (response.status_code, cause in response.text) == (status, True)


PAGES = ["/runs/{}/", "/runs/{}/lineage/", "/runs/{}/analysis/", "/runs/{}/metrics/", "/compare/?runs={}"]
ENDPOINTS = [
    f"/api/v1/runs/{{}}/{name}/" for name in ("progress", "lineage", "yields", "failures", "metrics")
]


@pytest.mark.parametrize("scores", [[], [None], [-1e307, 1.7e308, None]])
def test_every_page_holds_for_empty_and_extreme_runs(client, run, scores):
    for number, score in enumerate(scores):
        add(run, score, *[number - 1] * (number > 0), metrics={"huge": 10**400, "m": score}, island=0)

    for path in PAGES + ENDPOINTS:
        expected = 404 if path == "/api/v1/runs/{}/lineage/" and not scores else 200
        assert client.get(path.format(run.pk)).status_code == expected, path


def test_queries_do_not_grow_with_candidates(client, run, team):
    counts = []
    for size in (30, 1500):
        built = build(team, size)
        catch_up(built)
        counts.append({})
        for path in PAGES + ENDPOINTS:
            with CaptureQueriesContext(connection) as queries:
                assert client.get(path.format(built.pk)).status_code == 200
            counts[-1][path] = len(queries)

    assert counts[0] == counts[1]


def test_a_crowded_chart_merges_only_points_that_cannot_be_told_apart():
    records = [(n, n**0.5 + 100 * (n > 7777), n) for n in range(20_000)]

    chart = fitting.fitted({"series": [{"kind": "steps", "points": records}]})

    drawn = chart["series"][0]["points"]
    assert len(orjson.dumps(chart)) <= fitting.MOST_BYTES
    assert {records[0], records[7777], records[-1]} <= set(drawn) < set(records)
    for x, y, _ in records:
        stand_in = drawn[bisect_left(drawn, (x,))]
        assert max((stand_in[0] - x) / 20_000, (stand_in[1] - y) / records[-1][1]) <= 1 / 2048


def test_a_page_says_when_it_merges_points_and_the_api_keeps_every_record(client, api, run, monkeypatch):
    for number in range(40):
        add(run, number**4, *[number - 1] * (number > 0), metrics={"m": number}, island=0)
    assert not any("drawn as one" in client.get(path.format(run.pk)).text for path in PAGES)

    monkeypatch.setattr(fitting, "MOST_BYTES", 300)

    assert all("drawn as one" in client.get(path.format(run.pk)).text for path in PAGES)
    assert len(api(f"runs/{run.pk}/progress")["best"]) == 40
