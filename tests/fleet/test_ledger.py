"""The database's side of a search, under any order of answers, evaluations, restarts and users' actions."""

import contextlib
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace

import pytest
from django.db import connection
from django.db.models import Max

from experiments import services as experiments
from experiments.launchers import launchers
from fleet import jobs
from fleet.engine.programs import Program
from fleet.ledger import Answer, Ledger
from fleet.models import Job
from fleet.providers.base import Proposal, Request
from fleet.sandbox import Outcome
from fleet.services import lease_name
from fleet.steering.forms import BudgetForm
from portal import leases
from portal.api.base import read_form
from portal.errors import InvalidArgumentError
from portal.models import AuditEntry
from runs import services as runs
from runs.models import Run
from runs.registries import allowed_actions


@pytest.fixture
def run(team, member):
    version = experiments.copy_example(actor=member, team=team, example="template")
    options = {"model": "tuner", "max_candidates": 10_000}
    return experiments.launch(
        actor=member, version=version, launcher=launchers["fleet"], name="", options=options
    )


@pytest.fixture
def lease(run):
    with leases.hold(lease_name(run.pk)) as lease:
        yield lease


def outcome_of(job):
    text = job.files["init.py"]
    score = float(text) if text.isdigit() else 0.0
    return asdict(
        Outcome(score, score % 5 != 4, True, "" if score % 5 != 4 else "bad", "", {"n": score}, "", 0.1)
    )


def evaluate(lease, count=1):
    batch = jobs.hand_over(
        lease, {}, take=count, like=Job.objects.values_list("evaluator", flat=True).first()
    )
    jobs.hand_over(lease, {job.pk: outcome_of(job) for job in batch}, take=0, like=None)
    return batch


def seeded(run, lease):
    ledger = Ledger(run.pk, lease)
    ledger.begin()
    evaluate(lease)
    ledger.exchange([], [])
    return ledger


def answer(ledger, *texts):
    rng = random.Random(0)
    choice = replace(ledger.population.choose(ledger.proposed, rng), parent=Program(0, 0.0))
    request = Request(choice, ledger.plan.models[0], rng)
    ledger.exchange([Answer(request, Proposal(text and {"init.py": text}, "no code")) for text in texts])


@pytest.mark.parametrize("seed", range(8))
def test_nothing_is_lost_doubled_or_evaluated_twice(run, member, lease, seed):
    rng, ledger = random.Random(seed), seeded(run, lease)
    answered, evaluated = Counter(), Counter()

    for _ in range(70):
        match rng.choice(["answer", "answer", "evaluate", "collect", "restart", "crash", "act"]):
            case "answer":
                texts = [rng.choice([None, *map(str, range(1, 25))]) for _ in range(rng.randint(1, 4))]
                answer(ledger, *texts)
                answered.update(texts)
            case "evaluate":
                evaluated.update(job.files["init.py"] for job in evaluate(lease, rng.randint(1, 4)))
            case "collect":
                ledger.exchange([], [])
            case "restart":
                before, ledger = ledger.population, Ledger(run.pk, lease)
                assert ledger.population.islands == before.islands
            case "crash":
                with leases.hold("a worker that dies"), leases.hold("doomed") as doomed:
                    jobs.hand_over(doomed, {}, take=1, like=None)
            case "act":
                run.refresh_from_db()
                name = "pause" if "pause" in allowed_actions(run) else "resume"
                runs.act(actor=member, run=run, name=name, values={}, confirmed=False)
    run.refresh_from_db()
    if run.state == "paused":
        runs.act(actor=member, run=run, name="resume", values={}, confirmed=False)
    while batch := evaluate(lease, 8):
        evaluated.update(job.files["init.py"] for job in batch)
    ledger.exchange([], [])

    run.refresh_from_db()
    proposals = run.candidates.filter(number__gt=0).select_related("source")
    assert Counter(candidate.source.files.get("init.py") for candidate in proposals) == answered
    assert evaluated == Counter(set(answered) - {None})
    assert run.candidate_count == 1 + answered.total()
    assert run.best_score == run.candidates.aggregate(best=Max("score"))["best"]
    assert not Job.objects.exists()


def test_a_search_that_lost_its_lease_records_nothing(run, lease):
    ledger = seeded(run, lease)
    leases.release(lease)

    with pytest.raises(leases.LeaseLostError):
        answer(ledger, "1")

    assert not Job.objects.exists()


def test_a_worker_that_lost_its_lease_cannot_store_an_outcome(run, lease):
    answer(seeded(run, lease), "1")
    with leases.hold("frozen") as frozen:
        [job] = jobs.hand_over(frozen, {}, take=1, like=None)

    with pytest.raises(leases.LeaseLostError):
        jobs.hand_over(frozen, {job.pk: outcome_of(job)}, take=0, like=None)

    assert list(jobs.waiting()) == [job]


def test_a_paused_runs_jobs_wait(run, member, lease):
    answer(seeded(run, lease), "1")

    runs.act(actor=member, run=run, name="pause", values={}, confirmed=False)

    assert evaluate(lease) == []


def test_cancelling_fences_out_the_search_even_if_it_is_continued_at_once(run, member, lease):
    ledger = seeded(run, lease)
    runs.act(actor=member, run=run, name="cancel", values={}, confirmed=False)
    run.refresh_from_db()
    runs.act(actor=member, run=run, name="continue", values={"candidates": 1}, confirmed=False)

    with pytest.raises(leases.LeaseLostError):
        answer(ledger, "1", "2")


def test_a_slow_searchs_backlog_does_not_hold_up_a_later_job(run, member, lease):
    ledger = seeded(run, lease)
    answer(ledger, "1")
    Job.objects.update(outcome=outcome_of(Job.objects.get()) | {"seconds": 600})
    ledger.exchange([], [])
    answer(ledger, "2", "3", "4")

    later = experiments.evaluate(actor=member, version=run.pin.version)

    assert list(jobs.waiting()).index(later) == 1


def test_a_workers_fault_fails_the_run_and_keeps_the_answer_for_a_resume(run, member, lease):
    ledger = seeded(run, lease)
    answer(ledger, "7")
    Job.objects.update(outcome={"fault": "The disk is full."})
    ledger.exchange([], [])
    assert (ledger.run.state, ledger.run.error) == ("failed", "The disk is full.")
    assert ledger.exchange([], []) is False
    run.refresh_from_db()

    runs.act(actor=member, run=run, name="resume", values={}, confirmed=False)
    ledger = Ledger(run.pk, lease)
    evaluate(lease)
    ledger.exchange([], [])

    assert ledger.run.best_score == 7


def test_seeds_with_the_same_text_do_not_wait_for_each_other(run, lease):
    run.search.stored_plan["seeds"] *= 2
    run.search.save()

    ledger = seeded(run, lease)

    assert ledger.run.state == "running"
    assert list(run.candidates.order_by("number").values_list("repeat_of", flat=True)) == [None, 0]


def test_the_twin_of_a_banned_candidates_child_is_banned_too(run, member, lease):
    ledger, rng = seeded(run, lease), random.Random(0)
    answer(ledger, "1")
    evaluate(lease)
    ledger.exchange([])
    choices = [replace(ledger.population.choose(0, rng), parent=Program(n, 0.0)) for n in (1, 0)]
    ledger.exchange(
        [Answer(Request(it, ledger.plan.models[0], rng), Proposal({"init.py": "7"})) for it in choices]
    )

    run.refresh_from_db()
    runs.act(actor=member, run=run, name="ban", values={"candidate": 1}, confirmed=True)
    evaluate(lease)
    ledger.exchange([])

    assert (ledger.run.candidate_count, ledger.run.best_number) == (4, 0)
    assert AuditEntry.objects.get(action="run.ban").detail == "candidate: 1"
    values = {"program": "8", "texts": {}, "parent": 1}
    with pytest.raises(InvalidArgumentError, match="is banned"):
        runs.act(actor=member, run=run, name="inject", values=values, confirmed=True)


def test_a_candidate_added_by_hand_takes_nothing_from_a_later_budget(run, member, lease):
    ledger = seeded(run, lease)
    marked = {"program": f"{ledger.plan.seeds[0]['init.py']}\nBY_HAND = 1\n", "texts": {}, "parent": None}
    runs.act(actor=member, run=ledger.run, name="inject", values=marked, confirmed=True)
    budget = read_form(BudgetForm, {"max_candidates": 2})
    runs.act(actor=member, run=Run.objects.get(pk=run.pk), name="budget", values=budget, confirmed=True)

    answer(ledger, "1")
    assert ledger.ending is None
    answer(ledger, "2")
    assert ledger.ending.reason == "Completed 2 candidates."


@pytest.mark.skipif(connection.vendor != "postgresql", reason="SQLite has one writer at a time")
def test_a_run_is_cancelled_while_a_worker_hands_over(transactional_db, run, member, lease, monkeypatch):
    answer(ledger := seeded(run, lease), "1")
    next_up, cancelling = jobs._next_up, []

    def cancel():
        with contextlib.closing(connection):
            runs.act(actor=member, run=run, name="cancel", values={}, confirmed=True)

    def cancelled_meanwhile(*arguments, **shape):
        found = next_up(*arguments, **shape)
        cancelling.append(pool.submit(cancel))
        time.sleep(0.5)
        return found

    with leases.hold("evaluate:") as workers, ThreadPoolExecutor(1) as pool:
        [done] = jobs.hand_over(workers, {}, take=1, like=None)
        answer(ledger, "2", "3")
        monkeypatch.setattr(jobs, "_next_up", cancelled_meanwhile)
        jobs.hand_over(workers, {done.pk: outcome_of(done)}, take=1, like=None)
        cancelling[0].result()

    assert (Run.objects.get(pk=run.pk).state, Job.objects.count()) == ("cancelled", 0)
