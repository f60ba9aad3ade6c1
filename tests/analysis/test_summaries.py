"""Whatever happens to a run, its saved summaries give what reading all of it afresh would."""

import random
from datetime import timedelta

import pytest
from django.db import transaction

from benchmarks.large_run import Ascent, build
from runs.analysis import course, failures, metrics, records, summaries, summarising, yields
from runs.ingest.store import FoundCall, FoundCandidate, FoundEvaluation, Store
from runs.models import Flag, Run
from runs.recorder import recording
from tests.analysis.conftest import catch_up


def views(run):
    run.refresh_from_db()
    return course.progress(run), yields.yields(run), failures.failures(run), metrics.scatter(run)


def afresh(run):
    with transaction.atomic():
        run.summaries.all().delete()
        found = views(run)
        transaction.set_rollback(True)
    return found


def put(store, pick, key):
    """A new candidate or a replacement, at any time, whose parent may not have come yet."""
    at = store.run.created_at + timedelta(seconds=key + pick.choice([0, 0, 0, -7, 9]))
    score = pick.choice([None, key / 4 + pick.randrange(5), pick.randrange(5)])
    call = FoundCall(str(key), "m", cost=pick.choice([None, 0.25, 1]), prompt_tokens=key, created_at=at)
    store.put_calls([call] * (pick.random() < 0.8))
    found = FoundCandidate(
        *(
            str(key),
            {"a.py": str(pick.randrange(300))},
            score,
            pick.choice("ab"),
            pick.choice(["bad 1", "bad 2"]),
        ),
        parents=[str(key - pick.choice([1, 2, 5, -2]))],
        island=key % 3,
        created_at=at,
        call=str(key - key % 2),
        evaluations=[FoundEvaluation(score, score is not None, metrics={pick.choice("pqq"): pick.random()})],
    )
    store.put_candidates([found])


@pytest.mark.parametrize("seed", range(4))
def test_summaries_stay_true_as_candidates_are_flagged_replaced_renumbered_and_removed(
    run, small_steps, seed
):
    pick, keys, with_summaries = random.Random(seed), 0, 0

    def recent():
        return max(0, keys - pick.randrange(1, 14))

    changes = [
        lambda store: put(store, pick, recent()),
        lambda store: store.flag([recent()], Flag.BANNED),
        lambda store: store.number_by_time(),
        lambda store: store.remove_candidates(first=max(0, store.run.candidate_count - 4)),
        lambda store: store.remove_calls([str(recent())]),
        lambda store: store.put_calls(
            [FoundCall(f"late {keys}", "m", cost=2, created_at=run.created_at + timedelta(seconds=recent()))]
        ),
    ]
    for change in pick.sample(changes * 2, len(changes) * 2):
        with recording(run.pk) as recorder:
            for key in range(keys, keys := keys + (4 if keys else 25)):
                put(Store(recorder.run), pick, key)
        catch_up(run)
        with recording(run.pk) as recorder:
            change(Store(recorder.run))
        with_summaries += run.summaries.exists()

        assert views(run) == afresh(run)
    catch_up(run)
    assert views(run) == afresh(run)
    assert with_summaries > 3


def test_a_change_while_a_worker_reads_keeps_its_summary_from_being_saved(team, small_steps, monkeypatch):
    run, extend = build(team, 10), failures.Causes.extend

    def extend_then_flag(*arguments):
        extend(*arguments)
        with recording(run.pk) as recorder:
            recorder.flag([0], Flag.BANNED)

    monkeypatch.setattr(failures.Causes, "extend", extend_then_flag)

    assert not summarising.step(run.pk)
    assert not run.summaries.exists()


def test_few_summaries_are_kept_and_a_late_change_keeps_most_of_the_work(team, small_steps):
    run = build(team, 150)
    catch_up(run)
    assert run.summaries.filter(part="course").count() <= 8

    with recording(run.pk) as recorder:
        recorder.flag([140], Flag.BANNED)

    assert 110 < course.Course.saved(run).upto <= 140


def test_a_run_that_is_behind_says_so_and_its_chart_still_has_every_record(client, run, team, monkeypatch):
    monkeypatch.setattr(summaries, "MOST_TO_ADD", 100)
    run = build(team, 900)
    records = list(run.candidates.filter(is_record=True).order_by("number").values_list("number", flat=True))
    assert records[-1] > 100

    behind = course.progress(run)
    assert "first 100 of 900" in client.get(f"/runs/{run.pk}/analysis/").text
    catch_up(run)
    monkeypatch.undo()
    caught_up = course.progress(run)

    assert "first 100" not in client.get(f"/runs/{run.pk}/analysis/").text
    assert [point["number"] for point in behind["best"]][: len(records)] == records
    for name in ("best", "sample"):
        assert [it["number"] for it in behind[name]] == [it["number"] for it in caught_up[name]]
    assert (behind["best"][-1]["calls"], caught_up["best"][-1]["calls"]) == (None, 899)


def test_pages_draw_a_bounded_share_of_many_records_and_the_api_has_them_all(
    client, api, run, team, small_steps, monkeypatch
):
    run = build(team, 60, kind=Ascent)
    paths = [f"runs/{run.pk}/{name}" for name in ("progress", "yields", "metrics", "lineage")] + ["compare"]
    whole = [api(path, runs=run.pk) for path in paths]
    monkeypatch.setattr(records, "MOST", 8)

    catch_up(run)

    assert [point["number"] for point in course.progress(run)["best"]] == [0, 15, 31, 47, 59]
    assert views(run) == afresh(run)
    assert [api(path, runs=run.pk) for path in paths] == whole
    pages = [f"/runs/{run.pk}/{tab}" for tab in ("", "analysis/", "metrics/", "lineage/")]
    assert all("drawn as one" in client.get(page).text for page in [*pages, f"/compare/?runs={run.pk}"])


def test_the_sweep_asks_only_for_runs_that_are_behind(team, small_steps, monkeypatch):
    asked = []
    monkeypatch.setattr(summarising, "nudge", lambda queue, task, run_id: asked.append(run_id))
    behind, done, _short = build(team, 10), build(team, 10), build(team, 2)
    catch_up(done)

    summarising.sweep()

    assert asked == [behind.pk]
    assert not summarising.step(Run.objects.first().pk + 1)
