import random

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from hypothesis import given
from hypothesis import strategies as st

from runs.finding import candidates, index, notes, words
from runs.ingest.store import FoundCandidate, Store
from runs.models import UNSCORED, Candidate, Flag, Run
from runs.recorder import NewCandidate, recording
from tests.factories import add_candidates

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(index, "BLOCK", 16)


def add_texts(run, texts):
    with recording(run.pk) as recorder:
        recorder.add_candidates(
            [NewCandidate(Candidate(score=1, origin="m"), {"a.py": text}) for text in texts]
        )
    run.refresh_from_db()


def found(client, run, **query):
    page = client.get(f"/api/v1/runs/{run.pk}/candidates/", query).json()
    return [row["number"] for row in page["results"]]


def listed(client, **query):
    names = [row["name"] for row in client.get("/api/v1/runs/", query).json()["results"]]
    assert names == [run.name for run, _ in client.get("/runs/run/", query).context["rows"]]
    return names


@pytest.mark.parametrize("shelved", [False, True])
@pytest.mark.parametrize(
    ("q", "numbers"),
    [
        ("ANNEAL", [0, 2]),
        ("np.linalg anneal", [2]),
        ("0.25", [1]),
        ("0.2", []),
        ("退火", [3]),
        ("火", [3, 4]),
        ("straße", [5]),
        ("neal", []),
    ],
)
def test_search_finds_words_by_their_start(client, run, shelved, q, numbers):
    texts = [
        "simulated_annealing()",
        "np.linalg.norm(0.25)",
        "anneal\nnp.linalg",
        "用模拟退火",
        "火退",
        "STRASSE",
    ]
    add_texts(run, texts + ["filler"] * 12)
    if shelved:
        index.catch_up()
        assert run.shelves.exists()

    assert found(client, run, q=q) == numbers


@given(st.lists(st.text(), min_size=1, max_size=5))
def test_every_word_of_any_text_is_found_on_its_shelf(texts):
    shelves = dict(words.shelve((place, [text], []) for place, text in enumerate(texts)))

    for place, text in enumerate(texts):
        for word in words.words_in(text):
            assert words.holders_in(shelves[words.label_of(word)], words.entry_pattern(word)) >> place & 1


@pytest.mark.parametrize("few", [3, 4000])
def test_any_filters_and_order_page_through_just_what_matches(client, run, member, monkeypatch, few):
    monkeypatch.setattr(candidates, "FEW", few)
    pick, rows = random.Random(few), []
    for _ in range(70):
        row = Candidate(score=pick.choice([None, -1.0, 0.0, 2.0, pick.random()]), island=pick.randrange(2))
        row.origin, row.word = pick.choice(["a b", "c"]), pick.choice(["red", "green"])
        rows.append(row)
    with recording(run.pk) as recorder:
        recorder.add_candidates([NewCandidate(row, {"a": f"{row.word} {n}"}) for n, row in enumerate(rows)])
        recorder.flag([5, 6, 7], Flag.BANNED)
    for row in rows[::3]:
        notes.annotate(actor=member, run=run, candidate=row, changes={"starred": True})
    index.catch_up()
    tests = {
        ("q", "gre"): lambda row: row.word == "green",
        ("island", 0): lambda row: row.island == 0,
        ("origin", "a b"): lambda row: row.origin == "a b",
        ("valid", "true"): lambda row: row.valid,
        ("valid", "false"): lambda row: not row.valid,
        ("min_score", 0): lambda row: row.valid and row.score >= 0 and row.number not in (5, 6, 7),
        ("max_score", 0.5): lambda row: row.valid and row.score <= 0.5 and row.number not in (5, 6, 7),
        ("starred", "true"): lambda row: row.number % 3 == 0,
        ("flagged", "true"): lambda row: row.number in (5, 6, 7),
    }

    def best_first(row):
        return -(UNSCORED if not row.valid else -1e9 if row.number in (5, 6, 7) else row.score), row.number

    for turn in range(40):
        query = dict(pick.sample(list(tests), pick.randrange(3)))
        ordering = ["number", "-number", "-score", "score"][turn % 4]
        wanted = [row for row in rows if all(tests[each](row) for each in query.items())]
        wanted.sort(key=best_first if "score" in ordering else lambda row: row.number)
        wanted = [row.number for row in wanted][:: -1 if ordering in ("-number", "score") else 1]
        query |= {"ordering": ordering, "limit": 17}

        pages = [client.get(f"/api/v1/runs/{run.pk}/candidates/", query).json()]
        while pages[-1]["next"]:
            pages.append(client.get(pages[-1]["next"]).json())

        assert [row["number"] for page in pages for row in page["results"]] == wanted, query
        assert pages[0]["count"] == len(wanted) or (pages[0]["count"] is None and few == 3)
        skip = max(0, [5, len(wanted) - 20, 5, len(wanted) - 3, len(wanted) + 1][turn % 5])
        assert found(client, run, offset=skip, **query) == wanted[skip : skip + 17], query
        if len(pages) > 1:
            assert client.get(pages[-1]["previous"]).json()["results"] == pages[-2]["results"], query


def test_an_import_that_rewrites_a_candidate_is_searched_as_it_now_is(client, run):
    def put(texts):
        with recording(run.pk) as recorder:
            Store(recorder.run).put_candidates(
                FoundCandidate(k, {"a": t}, 1.0, "m") for k, t in texts.items()
            )

    put({str(number): "old" for number in range(40)})
    stale = Run.objects.get(pk=run.pk)
    put({"3": "first"})
    assert not index.shelve_next(stale)
    index.catch_up()
    put({"20": "second"})

    for _ in range(2):
        assert (found(client, run, q="first"), found(client, run, q="second")) == ([3], [20])
        assert len(found(client, run, q="old")) == 38
        index.catch_up()


def test_notes_tags_and_stars_are_changed_one_at_a_time_and_found(client, run, member):
    add_candidates(run, [1.0, 2.0])
    client.force_login(member)

    def patch(path, **fields):
        return client.patch(f"/api/v1/runs/{run.pk}/{path}", fields, content_type="application/json").json()

    for path in ("", "candidates/1/"):
        patch(path, note=f"Promising {len(path)}\0", tags=["Paper", "old"])
        patch(path, starred=True)
        row = patch(path, add_tags="图表", remove_tags=["OLD"])
        assert (row["starred"], row["tags"], row["note"][:9]) == (True, ["paper", "图表"], "Promising")

    assert found(client, run, q="promising") == found(client, run, tag="PAPER,图表") == [1]
    assert found(client, run, tag="pap") == listed(client, tag="pap") == []
    assert listed(client, q="promising 13") == listed(client, tag="paper", starred="true") == ["A run"]
    assert "at most 20" in patch("", add_tags=list(map(str, range(19))))["msg"]
    assert "at most 10000" in patch("", note="x" * 2**20)["msg"]


def test_runs_are_filtered_and_sorted_with_unknowns_last(client, run, team, member, outsider):
    Run.objects.create(
        team=team, name="Low 100%", backend="b", best_score=-1, state="failed", created_by=member
    )
    Run.objects.create(team=team, name="High", backend="b", best_score=3, state="failed")
    Run.objects.create(team=team, name="Put away", backend="b", state="failed", archived=True)
    Run.objects.create(team=outsider.memberships.get().team, name="Theirs", backend="b")

    assert listed(client, ordering="-best_score") == ["High", "Low 100%", "A run"]
    assert listed(client, ordering="best_score") == ["Low 100%", "High", "A run"]
    assert listed(client, q="%") == listed(client, created_by="member") == ["Low 100%"]
    assert listed(client, state="failed", archived="any") == ["Put away", "High", "Low 100%"]
    assert listed(client, archived="true") == ["Put away"]
    assert listed(client, until="2020-01-01") == listed(client, team="Others") == []


def test_ticked_runs_are_compared_or_changed_together_or_not_at_all(client, run, team, member):
    ended = Run.objects.create(team=team, name="Ended", backend="b", state="completed")
    client.force_login(member)
    both = {"runs": [ended.pk, run.pk]}

    assert (
        client.post("/runs/ticked/", {**both, "do": "compare"}).url == f"/compare/?runs={ended.pk},{run.pk}"
    )
    assert "it is queued" in client.post("/runs/ticked/", {**both, "do": "archive"}, follow=True).text
    client.post("/runs/ticked/", {**both, "do": "add_tags", "tags": "pair"})

    assert listed(client, tag="pair") == ["Ended", "A run"]


@pytest.mark.parametrize(
    "query", ["q=%00", "q=%2B%2B", "island=x", "min_score=nan", "after=99&ordering=score"]
)
def test_a_bad_filter_is_named(client, run, query):
    add_candidates(run, [1.0])

    assert client.get(f"/api/v1/runs/{run.pk}/candidates/?{query}").status_code == 400
    page = client.get(f"/runs/{run.pk}/candidates/?{query}").text
    assert "sk-notice error" in page or "has no candidate 99" in page


@pytest.mark.parametrize(
    "path", ["/runs/run/", "/runs/{}/", "/runs/{}/candidates/", "/runs/{}/candidates/0/"]
)
def test_hostile_notes_stay_text_and_pages_stay_small(client, run, member, path):
    add_candidates(run, [1.0])
    Run.objects.filter(pk=run.pk).update(name=HOSTILE + "x" * 2**20 * (path == "/runs/run/"))
    for candidate in (None, run.candidates.get()):
        notes.annotate(
            actor=member, run=run, candidate=candidate, changes={"note": HOSTILE, "tags": ['"><imgx']}
        )

    page = client.get(path.format(run.pk), {"q": "img"}).text

    assert "&lt;img src=x" in page
    assert "<img src=x" not in page
    assert '"><imgx' not in page
    assert len(page) < 100_000


@pytest.mark.parametrize(
    "path",
    [
        *("/runs/run/", "/api/v1/runs/", "/runs/export/", "/portal/auditentry/", "/api/v1/audit/"),
        *("/runs/{}/candidates/?q=x&ordering=-score", "/api/v1/runs/{}/candidates/?starred=true"),
        *("/runs/{}/export/candidates/?code=true", "/runs/{}/export/report/"),
    ],
)
def test_queries_do_not_grow_with_rows(client, run, team, member, path):
    counts = []
    for more in (3, 16):
        add_candidates(run, [float(run.candidate_count + n) for n in range(more)])
        for candidate in run.candidates.order_by("-number")[:more]:
            notes.annotate(
                actor=member, run=run, candidate=candidate, changes={"starred": True, "tags": ["t"]}
            )
            Run.objects.create(team=team, name="Another", backend="b", created_by=member, tag_text=",t,")
        index.catch_up()
        with CaptureQueriesContext(connection) as queries:
            response = client.get(path.format(run.pk))
            response.getvalue()
        assert response.status_code == 200
        counts.append(len(queries))

    assert counts[1] <= counts[0]
