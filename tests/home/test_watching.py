import json
from datetime import timedelta

import pytest
from django.db import transaction
from django.utils import timezone
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from portal.errors import BackendError
from runs.alerts import services, watching
from runs.alerts.models import Alert, Kind, Watch
from runs.alerts.raising import raise_alert
from runs.home.overview import overview
from runs.ingest.contract import FoundCandidate, Layout, Reader, Status, parse_json, readers
from runs.ingest.models import Feed
from runs.ingest.pipeline import import_folder
from runs.models import Run, RunState
from runs.recorder import recording
from runs.services import create_run
from tests.factories import add_candidates
from tests.home.conftest import move, open_kinds, start, sweep


def fail(run):
    with recording(run.pk) as recorder:
        recorder.fail(BackendError("The model is gone."))


def stay_silent(minutes):
    for _ in range(minutes):
        Watch.objects.update(ticked_at=timezone.now() - timedelta(minutes=1))
        watching.sweep()
    return sweep()


def test_a_run_too_quick_to_be_seen_running_is_told_once(team):
    run = start(team)
    add_candidates(run, [1.0, 2.5])
    move(run, RunState.COMPLETED)

    assert sweep() == sweep() == ["finished"]
    assert Alert.objects.get().message == "Best score 2.5 of 2 candidates."


@pytest.mark.parametrize(("adopted", "told"), [(False, ["failed", "finished"]), (True, [])])
def test_a_cloud_run_that_is_never_seen_running_is_news_unless_it_was_adopted(team, member, adopted, told):
    done, failed = (
        create_run(actor=member, team=team, name="A run", backend="any", planned=None, adopted=adopted)
        for _ in range(2)
    )
    assert sweep() == []
    move(done, RunState.COMPLETED)
    Run.objects.update(ended_at=timezone.now() - timedelta(hours=12))  # nothing looked at night
    fail(failed)

    assert sorted(sweep()) == sorted(sweep()) == told


def test_a_continued_run_tells_of_its_next_end_without_being_seen_running(team, member):
    run = create_run(actor=member, team=team, name="A run", backend="any", planned=None)
    for state in (RunState.COMPLETED, RunState.QUEUED, RunState.COMPLETED):
        move(run, state)
        sweep()

    assert sweep() == ["finished", "finished"]


def test_a_failure_needs_attention_until_the_run_goes_on(team):
    run = start(team)
    fail(run)
    assert sweep() == open_kinds() == ["failed"]

    move(run, RunState.RUNNING)
    sweep()
    assert open_kinds() == []

    fail(run)
    assert sweep() == ["failed", "failed"]


def test_a_failure_that_was_mended_between_two_sweeps_needs_no_attention(team):
    run = start(team)
    fail(run)
    sweep()

    move(move(run, RunState.RUNNING), RunState.COMPLETED)

    assert (sweep(), open_kinds()) == (["failed", "finished"], [])


def test_a_stop_at_the_budget_is_not_also_a_finish(team):
    run = move(start(team), RunState.COMPLETED)
    raise_alert(Kind.BUDGET, run, "It reached its cost cap.")

    assert sweep() == open_kinds() == ["budget"]


def test_new_bests_are_told_at_once_and_then_merged(team):
    run = start(team)
    add_candidates(run, [1.0])
    assert sweep() == []

    for score in (2.0, 3.0, 4.0):
        add_candidates(run, [score])
        assert sweep() == ["new_best"]
    Watch.objects.update(best_at=timezone.now() - watching.BETWEEN_BESTS)
    add_candidates(run, [0.0])
    sweep()

    assert [alert.message for alert in Alert.objects.all()] == ["4, up from 2.", "2, up from 1."]


def test_a_stall_is_told_once_and_ends_with_progress(team, member, monkeypatch):
    monkeypatch.setenv("SKERRY_STALL_SECONDS", "120")
    run = start(team)
    sweep()
    assert stay_silent(1) == []
    assert stay_silent(1) == open_kinds() == ["stalled"]
    services.dismiss(actor=member, alert=Alert.objects.get())
    assert (stay_silent(1), open_kinds()) == (["stalled"], [])

    add_candidates(run, [1.0])
    sweep()
    assert stay_silent(9) == ["stalled"]  # it has shown that a step can take 3 minutes
    assert stay_silent(1) == ["stalled", "stalled"]
    move(run, RunState.PAUSED)
    sweep()
    assert open_kinds() == []


def test_a_night_with_the_portal_down_stalls_nothing(team):
    start(team)
    sweep()
    Watch.objects.update(ticked_at=timezone.now() - timedelta(hours=12))

    assert sweep() == []


@given(st.lists(st.sampled_from([*RunState, "sweep"]), max_size=8))
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_each_end_that_a_sweep_sees_is_told_exactly_once(team, steps):
    with transaction.atomic():
        run, ends = start(team), {}
        for step in [*steps, "sweep"]:
            if step != "sweep":
                move(run, step)
                continue
            watching.sweep()
            if kind := {"completed": "finished", "failed": "failed"}.get(run.state):
                ends[run.ended_at] = kind
        assert sweep() == list(ends.values())
        transaction.set_rollback(True)


@pytest.fixture
def log(tmp_path, team, owner, monkeypatch):
    """Appends to a followed run in a format that, like OpenEvolve's, says only that it has ended."""

    def candidate(line):
        key, score, age = parse_json(line)
        return FoundCandidate(key, {}, score, "tool", created_at=timezone.now() - timedelta(seconds=age))

    def read(reading):
        for chunk in reading.tail("log", candidate):
            with reading.commit(chunk) as store:
                store.put_candidates(line.value for line in chunk.lines)
        times = (
            Run.objects.get(pk=reading.run_id)
            .candidates.order_by("number")
            .values_list("created_at", flat=True)
        )
        if reading.folder.stat("done"):
            return Status(RunState.COMPLETED, started_at=times.first(), ended_at=times.last())
        return Status(RunState.UNKNOWN, started_at=times.first())

    monkeypatch.setitem(readers._items, "log", Reader("Log", Layout(["log"], ["log", "done"]), read))

    def append(score, *, age=0, done=False):
        with (tmp_path / "log").open("a") as file:
            file.write(json.dumps([str(score), score, age]) + "\n")
        if done:
            (tmp_path / "done").touch()
        import_folder(tmp_path, team=team, actor=owner)
        Feed.objects.update(followed=True)
        return sweep()

    return append


def test_history_that_arrives_piece_by_piece_tells_nothing(log, owner):
    for score in (1, 2, 3):
        assert log(score, age=86400 - score) == []
        assert overview(owner).running == []

    assert log(4, age=80000, done=True) == []


def test_a_run_that_ended_just_before_its_import_tells_nothing(log):
    log(1, age=86400)

    assert log(2, done=True) == []


def test_a_followed_run_is_news_while_it_grows(log, owner):
    log(1, age=100)
    assert log(2) == []
    assert [entry.run.backend for entry in overview(owner).running] == ["log"]

    assert log(3) == ["new_best"]
    assert log(4, done=True) == ["new_best", "finished"]


def test_a_run_that_cannot_be_watched_silences_no_other(team):
    start(team, backend="famou")  # with none of that backend's rows
    fail(start(team))
    start(team, backend="famou")

    assert sweep() == ["failed"]
