"""From a new best to its repeats, flags and hold-out scores, with the workers' outcomes given by hand."""

import random

import pytest

from experiments.config import read_config
from experiments.famou.configs import Bundle
from experiments.folders import Folder
from fleet import jobs
from fleet.ledger import Ledger, new_job
from fleet.models import Evaluator, Job, Review
from fleet.services import lease_name
from fleet.trust import reviewing, showing
from portal import leases
from portal.errors import InvalidArgumentError
from runs import services as runs
from runs.models import Evaluation, ModelCall, RunState
from runs.recorder import recording
from tests.factories import write_experiment
from tests.trust.conftest import add, work, write_with_holdout


@pytest.fixture
def nudged(monkeypatch):
    found = []
    monkeypatch.setattr(reviewing, "nudge", lambda queue, task, run_id: found.append(run_id))
    return found


@pytest.fixture
def settle(nudged):
    def until_quiet(run, *outcome):
        while reviewing.sweep() or nudged:
            reviewing.review(nudged.pop())
            work(*outcome)
        run.refresh_from_db()

    return until_quiet


def made(run, purpose):
    rows = Evaluation.objects.filter(candidate__run=run, purpose=purpose)
    return sorted(rows.values_list("candidate__number", flat=True))


def flags(run):
    return dict(run.candidates.exclude(flag="").values_list("number", "flag"))


def test_a_running_searchs_repeat_gives_way_to_a_later_candidate(run):
    add(run, 1.0)
    reviewing.review(run.pk)
    jobs.submit([new_job(run.search, {"init.py": "2"}, {})])

    assert [job.is_fresh for job in jobs.waiting()] == [False, True]


def test_each_new_best_is_repeated_once_while_the_run_goes_on(run, settle):
    for score in (1, 2, 1.5, 3):
        add(run, score)
        settle(run)

    assert (made(run, "repeat"), made(run, "hold-out"), flags(run)) == ([0, 1, 3], [], {})


@pytest.mark.parametrize(("seconds", "repeated"), [(5, {0, 1, 2, 3, 5}), (0.01, {5})])
def test_bests_that_are_overtaken_at_once_are_repeated_if_a_model_worked_for_them(
    run, settle, seconds, repeated
):
    add(run, 1, 2, 3, 4, 0.5, 5)
    run.candidates.update(call=ModelCall.objects.create(run=run, model="stub", seconds=seconds))

    settle(run, lambda text, job: {"2": {"score": 0}, "3": {"changes": ["math.dist"]}}.get(text, {}))

    assert set(made(run, "repeat")) - {4} == repeated
    assert flags(run) == ({1: "unrepeated", 2: "tampered"} if 1 in repeated else {})
    assert run.best_number == 5


def test_the_next_best_is_repeated_when_one_is_flagged(run, settle, client, viewer):
    add(run, 1, 2, 3, 99, 98)

    settle(run, lambda text, job: {"99": {"score": 0}, "98": {"changes": ["math.dist"]}}.get(text, {}))

    assert (run.best_number, flags(run)) == (2, {3: "unrepeated", 4: "tampered"})
    assert 2 in made(run, "repeat")
    client.force_login(viewer)
    for path in ("winners/", "candidates/", "candidates/4/"):
        assert "Changed the evaluator" in client.get(f"/runs/{run.pk}/{path}").text
    assert "It scored 99 but repeats at 0" in client.get(f"/runs/{run.pk}/candidates/3/").text


def test_what_the_seed_changes_too_is_not_tampering(run, settle):
    add(run, 1, 2)

    settle(run, lambda text, job: {"changes": ["the file a.out"]})

    assert (run.best_number, flags(run)) == (1, {})


def test_tampering_with_the_holdout_alone_is_flagged(run, member, settle):
    add(run, 1, 2, 3)
    runs.act(actor=member, run=run, name="cancel", values={}, confirmed=True)

    settle(run, lambda text, job: {"changes": ["the file key.txt"] * (job.is_holdout and text == "3")})

    assert (run.best_number, flags(run), made(run, "repeat").count(1)) == (1, {2: "tampered"}, 2)


@pytest.mark.parametrize(
    ("state", "held_out"), [("paused", []), ("failed", [0, 2, 3, 4, 5, 6]), ("cancelled", [0, 2, 3, 4, 5, 6])]
)
def test_a_run_that_stops_early_is_still_reviewed(run, settle, state, held_out):
    add(run, *range(7))
    with recording(run.pk) as recorder:
        recorder.set_state(RunState(state), "Stopped.")

    settle(run)

    assert (set(made(run, "repeat")), made(run, "hold-out")) == ({6}, held_out)


@pytest.mark.parametrize("seed", range(4))
def test_steps_that_are_doubled_lost_or_cut_short_end_the_same(run, seed):
    rng = random.Random(seed)
    add(run, 1, 2, 3, 99)

    def conclude(*, crash=False):
        with recording(run.pk) as recorder:
            is_done = reviewing.conclude(recorder)
            if crash:
                raise SystemExit
        return is_done

    while not conclude():
        for _ in range(rng.randrange(3)):
            reviewing.review(run.pk)
        work(lambda text, job: {"score": 0} if text == "99" else {})
        if rng.random() < 0.5:
            with pytest.raises(SystemExit):
                conclude(crash=True)
        for _ in range(rng.randrange(3)):
            reviewing.review(run.pk)

    assert flags(run) == {3: "unrepeated"}
    assert [made(run, "repeat").count(number) for number in (2, 3)] == [2, 5]
    assert made(run, "hold-out") == [0, 1, 2]
    assert not Job.objects.exists()


def test_a_workers_fault_flags_nothing_and_is_told(run, settle):
    add(run, 1, 2)

    settle(run, lambda text, job: {"fault": "The disk is full."})

    assert (flags(run), showing.facts(run)[0].value) == ({}, "No repeats")
    assert "The disk is full." in run.events.get(level="warning").message


def test_repeats_can_be_turned_off(run, settle):
    Evaluator.objects.update(repeats=0)
    add(run, 1, 2)

    settle(run)

    assert made(run, "repeat") == []


def test_a_remote_evaluator_is_never_asked_again(run, settle):
    Review.objects.all().delete()
    Evaluator.objects.update(is_remote=True)
    reviewing.enrol(run, Evaluator.objects.get())
    add(run, 1, 2)

    settle(run)

    assert made(run, "repeat") == []
    assert "paid for" in showing.facts(run)[0].value


def test_no_cloud_upload_carries_the_holdout(tmp_path):
    config = write_with_holdout(tmp_path) / "config.yaml"
    config.write_text(config.read_text().replace("max_iterations: 5", "max_iterations: 10"))  # Famou's least
    folder = Folder.from_directory(tmp_path)

    bundle = Bundle.of(folder.files, folder.config_path, "normal")

    assert list(bundle.files) == ["config.yaml", "evaluator.py", "init.py", "prompt.md"]
    assert "holdout" not in str(bundle.document)


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ("holdout: evaluator.py", "Put it in a folder"),
        ("holdout: lib/absent.py", "There is no file"),
        ("holdout: lib/score.py, also_evolve: [lib/part.py]", "lib/part.py cannot be in it"),
    ],
)
def test_a_holdout_that_could_not_be_hidden_is_refused(tmp_path, options, problem):
    (write_experiment(tmp_path, options=options) / "lib").mkdir()
    for name in ("score.py", "part.py"):
        (tmp_path / "lib" / name).write_text("x = 1")

    with pytest.raises(InvalidArgumentError, match=problem):
        read_config(Folder.from_directory(tmp_path).files, "config.yaml")


def ended(run):
    with leases.hold(lease_name(run.pk)) as lease:
        Ledger(run.pk, lease).end()
    run.refresh_from_db()
    return run.state == RunState.COMPLETED


def test_a_run_completes_only_after_its_checks_and_not_on_a_forged_target(run):
    plan = run.search.stored_plan
    plan["caps"]["target_score"] = 50
    run.search.save()
    add(run, 1, 99)

    for _ in range(5):
        assert not ended(run)
        work(lambda text, job: {"changes": ["math.dist"] * (text == "99")})
    assert run.best_score == 1

    add(run, 60)
    while not ended(run):
        assert work()
    assert (run.best_score, made(run, "repeat").count(2), 2 in made(run, "hold-out")) == (60, 2, True)


def test_a_continued_search_learns_nothing_from_the_holdout(run, member, settle):
    add(run, 1)
    runs.act(actor=member, run=run, name="cancel", values={}, confirmed=True)
    settle(run, lambda text, job: {"feedback": "held-out secret", "metrics": {"secret": 1}})

    with leases.hold(lease_name(run.pk)) as lease:
        [program] = Ledger(run.pk, lease).population.programs().values()

    assert made(run, "hold-out") == [0]
    assert program.files
    assert "secret" not in program.feedback
