import json
from datetime import timedelta

import pytest
from django.utils import timezone

from ideasearch import selectors, services
from ideasearch.forms import AdoptForm
from ideasearch.magnus import backend, collecting
from ideasearch.magnus.steps import poll_delay
from ideasearch.models import StationJob
from portal.api.base import read_form
from portal.errors import InvalidArgumentError
from portal.models import Connection
from runs import services as runs
from runs.models import Run
from runs.registries import backend_of
from tests.fakes.magnus_station import parameter
from tests.ideasearch.conftest import look


class Killed(BaseException):
    pass


def die(*args, **kwargs):
    raise Killed


def cancel(actor, run):
    runs.act(actor=actor, run=run, name="cancel", values={}, confirmed=True)


def test_a_launch_sends_the_search_and_only_the_keys_in_use_once(on_magnus, station):
    entry = {"api_key": "key-of-a", "base_url": f"{station.url}/v1", "model": "real-name"}
    keys = {"A": [entry, entry | {"api_key": "second-key"}], "Unused": [entry | {"api_key": "never"}]}

    look(on_magnus(models=["A"], api_keys=keys, model_temperatures=[0.7]), times=3)

    [job], [file] = station.searches, station.files.values()
    sent = job.request["parameters"]
    assert (json.loads(file.content), file.downloads) == ({"A": keys["A"]}, 1)
    assert (sent["initial_ideas"], sent["prologue"]) == ("3\n---\n22/7", "Approximate pi.\n")
    assert (sent["models"], sent["model_temperatures"], sent["cycles"]) == (["A"], [0.7], 5)
    assert job.request["save_preference"] is False


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"islands": 21, "cycles": 1}, "islands must be at most 20"),
        ({"evaluator_blueprint_id": "nope"}, "'nope' is not on .* It has: .*pi-eval"),
        ({"evaluator_blueprint_id": "../jobs"}, "is not on"),
        ({"evaluator_blueprint_id": "ideasearch"}, "does not take one text named `idea`"),
        ({"prologue": "圆" * 22_000}, "prologue has 66,001 bytes"),
        ({"initial_ideas": "\n---\n"}, "at least one seed"),
        ({"initial_ideas": "  a = 1\n  return a"}, "Seed 1 .* would strip its first line"),
        ({"models": ["tuner"]}, "only on the fleet"),
        ({"models": ["B"], "api_keys": {"A": []}}, "'B' is not in the keys file"),
        ({"models": ["A"], "api_keys": {"A": [{"api_key": "secret"}]}}, "^(?!.*secret).*must be a list"),
        ({"models": ["stub", "other"], "model_temperatures": [1, 1, 1]}, "one for each"),
        ({"islands": 5, "cycles": 10, "interactions": 20}, "1,000 model calls and 1,002 evaluator jobs"),
    ],
)
def test_a_search_that_should_not_go_is_refused_before_anything_is_sent(
    on_magnus, station, fields, complaint
):
    with pytest.raises(InvalidArgumentError, match=complaint):
        on_magnus(**fields)

    assert (Run.objects.count(), station.files, station.jobs) == (0, {}, {})


@pytest.mark.parametrize("has_output", [True, False])
def test_a_lost_reply_finds_the_job_among_others(on_magnus, station, has_output):
    if not has_output:  # an older revision
        schema = station.blueprints["ideasearch"].schema
        schema[5:7] = [parameter("model_temperature", "float", default=1.0)]
    station.lose = ["reply"]
    run = look(on_magnus())
    [job] = station.searches
    station.add_job("[Blueprint] IdeaSearch", entry_command="--output 'another'")
    for _ in range(150):
        station.add_job("[Blueprint] IdeaSearch demo evaluator", entry_command=job.entry_command)

    look(run, times=5)

    assert StationJob.objects.get().job_id == job.id
    assert len(station.searches) == 2


def test_a_worker_that_dies_after_sending_never_sends_again(on_magnus, station, monkeypatch):
    run = on_magnus()
    with monkeypatch.context() as patch:
        patch.setattr("ideasearch.magnus.launching._follow", die)
        with pytest.raises(Killed):
            look(run)

    look(run, times=5)

    assert [job.id for job in station.searches] == [StationJob.objects.get().job_id]


def test_a_lost_request_is_sent_again_only_after_three_empty_listings(on_magnus, station):
    station.lose = ["request"]
    run = look(on_magnus(), times=3)
    assert not station.searches

    look(run, times=3)

    assert len(station.searches) == 1


def test_keys_are_kept_for_as_long_as_the_station_allows(on_magnus, station):
    station.longest_expiry = 120

    look(on_magnus())

    assert len(station.searches) == 1


@pytest.mark.parametrize("status", ["Paused", "SomethingNew"])
def test_only_three_statuses_are_final(launched, status):
    run, job = launched
    job.status = status

    assert (look(run).state, run.backend_status) == ("running", status)


def test_polls_slow_as_the_job_ages_up_to_the_settings(monkeypatch):
    def seconds(age, planned):
        return poll_delay(timedelta(seconds=age), planned).total_seconds()

    assert [seconds(age, 152) for age in (0, 300, 10**5)] == [2, 30, 120]
    assert seconds(10**5, 1001) == 600
    monkeypatch.setenv("SKERRY_MAGNUS_POLL_SECONDS", "7")
    assert seconds(10**5, 152) == 7


def test_progress_is_counted_once_over_torn_lines_and_overlapping_pages(launched, pi):
    run, job = launched
    whole = (pi / "database/log/diary.txt").read_text("utf-8") * 9
    job.status = "Running"

    for end in [0, 10, *range(5000, len(whole), 47_001), len(whole)]:
        job.log = whole[:end]
        look(run)

    progress = selectors.station_job(run)["progress"]
    assert (progress["finished"], progress["started"], progress["cycles"]) == (9 * 36, 9 * 36, 9 * 3)
    assert run.best_score == 100.0


def test_success_imports_the_database_with_full_precision(launched, succeed):
    run, job = launched
    succeed(job)

    look(run, times=2)

    assert (run.state, run.candidate_count, run.best_score) == ("completed", 38, 99.99997332358818)


def test_a_worker_that_dies_while_parsing_has_stored_the_only_download(
    launched, succeed, station, monkeypatch
):
    run, job = launched
    succeed(job)
    with monkeypatch.context() as patch:
        patch.setattr(collecting, "read_archive_into", die)
        with pytest.raises(Killed):
            look(run)

    assert (look(run).state, run.candidate_count) == ("completed", 38)
    assert sum("download" in path for _, path in station.requests) == 1


def test_a_download_that_cannot_be_read_is_kept(launched, succeed):
    run, job = launched
    succeed(job, archive=b"not an archive")

    assert look(run).state == "failed"
    assert [(kept.name, kept.size) for kept in run.artifacts.all()] == [("database.tar.gz", 14)]


def test_a_spent_download_fails_the_run_and_keeps_the_best_idea(launched, succeed, station):
    run, job = launched
    succeed(job)
    station.files.clear()

    assert "already fetched" in look(run).error
    assert run.candidates.get().source.files == {"idea.txt": "355/113"}


@pytest.mark.parametrize(
    "action", ["touch {}", "magnus receive magnus-secret:../x --output {}", "magnus '{}"]
)
def test_an_action_is_never_run(launched, succeed, tmp_path, action):
    run, job = launched
    succeed(job)
    job.action = action.format(tmp_path / "made")

    assert "was not followed" in look(run).error
    assert not (tmp_path / "made").exists()


def test_cancel_terminates_a_running_job(launched, member):
    run, job = launched
    job.status = "Running"

    cancel(member, run)

    assert (look(run).state, job.status) == ("cancelled", "Terminated")


def test_cancel_leaves_a_job_that_has_just_succeeded(launched, member, succeed):
    run, job = launched
    succeed(job)

    cancel(member, run)

    assert (look(run).state, job.status) == ("completed", "Success")


def test_cancel_before_the_launch_sends_nothing(on_magnus, member, station):
    cancel(member, run := on_magnus())

    assert (look(run).state, station.jobs) == ("cancelled", {})


def test_a_job_terminated_after_its_success_is_still_collected(launched, succeed):
    run, job = launched
    succeed(job)
    job.status = "Terminated"

    assert look(run).candidate_count == 38


def test_a_refused_token_is_a_notice_and_not_the_end(launched, succeed, station):
    run, job = launched
    token, station.token = station.token, "another"
    assert "HTTP 401" in backend_of(run).notices(look(run))[0]

    station.token = token
    succeed(job)

    assert (look(run).state, backend_of(run).notices(run)) == ("completed", [])


def test_a_job_from_elsewhere_is_adopted_once(member, connected, station, succeed):
    succeed(job := station.add_job("[Blueprint] IdeaSearch"))
    values = read_form(AdoptForm, {"job_id": job.id})

    assert look(services.adopt(actor=member, values=values)).candidate_count == 38
    with pytest.raises(InvalidArgumentError, match="already follows"):
        services.adopt(actor=member, values=values)


def test_a_job_whose_connection_was_deleted_fails_with_its_id(launched):
    run, job = launched
    Connection.objects.filter(kind="magnus").delete()

    assert f"Job {job.id} can be adopted" in look(run).error


def test_only_its_own_team_takes_a_job_from_a_run_that_lost_it(launched, station, member, outsider):
    run, job = launched
    Connection.objects.filter(kind="magnus").delete()
    look(run)
    fields = {"job_id": job.id, "station_address": station.url, "station_token": station.token}
    values = read_form(AdoptForm, fields)

    with pytest.raises(InvalidArgumentError, match="already follows"):
        services.adopt(actor=outsider, values=values)
    assert StationJob.objects.get(pk=run.pk).job_id == job.id
    assert services.adopt(actor=member, values=values).station_job.job_id == job.id


@pytest.mark.parametrize("status", ["Terminated", "Failed"])
def test_the_diary_gives_the_headline_and_best_score_only_while_the_job_runs(launched, pi, status):
    run, job = launched
    job.status, job.log = "Running", (pi / "database/log/diary.txt").read_text("utf-8")
    assert backend_of(run).headline(look(run)) == "Cycle 3: 36 interactions done, 0 failed"

    job.status = status

    assert (look(run).best_score, backend_of(run).headline(run)) == (None, "")


def test_a_proxys_404_loses_neither_the_job_nor_its_download(launched, succeed, station):
    run, job = launched
    succeed(job)
    for downloading in (False, True):
        station.is_down = True
        look(run)
        station.is_down = False
        StationJob.objects.update(due_at=timezone.now())
        backend.advance(run.pk, downloading=downloading)

    assert (look(run).state, run.candidate_count) == ("completed", 38)
