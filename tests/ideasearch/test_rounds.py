"""The Search and Diary tabs of a long search on the fleet."""

import random

import pytest

from fleet.replay import replay
from fleet.strategies import Ideas
from ideasearch import selectors, tabs
from ideasearch.database import history, rounds
from ideasearch.recipe import FILENAME
from runs.analysis import summaries, summarising
from runs.models import Candidate, Flag
from runs.recorder import NewCandidate, recording
from tests.analysis.conftest import catch_up
from tests.ideasearch.conftest import launch

BLOCK, REACH, A_PAGE = 20, 60, 10


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(rounds, "BLOCK", BLOCK)
    monkeypatch.setattr(rounds, "CHART_POINTS", 16)
    monkeypatch.setattr(summaries, "MOST_TO_ADD", REACH)
    monkeypatch.setattr(tabs, "MOST_TO_ADD", REACH)
    monkeypatch.setattr(tabs, "CANDIDATES_A_PAGE", A_PAGE)
    monkeypatch.setattr(summarising, "MARGIN", 1)
    monkeypatch.setattr(summarising, "FEWEST", 2)


@pytest.fixture
def run(client, member):
    """Two seeds, and 303 further candidates from two models and by hand, with failures among them."""
    client.force_login(member)
    run = launch(
        member, example="pi", initial_ideas="1\n---\n2", models="tuner,tuner", model_temperatures="0,1"
    )
    rng, added = random.Random(0), []
    for number in range(305):
        candidate = Candidate(score=rng.uniform(-number, number), origin="seed")
        if number > 1 and number % 37:
            candidate.island, candidate.origin = number % 3, rng.choice(run.search.plan.labels)
            candidate.score = None if number % 7 == 0 else candidate.score
        added.append(NewCandidate(candidate, {FILENAME: str(number)}))
    with recording(run.pk) as recorder:
        recorder.add_candidates(added)
    run.refresh_from_db()
    return run


@pytest.fixture
def work(run, monkeypatch):
    """What workers do after a sweep. Returns the runs that were found to be behind."""

    def work():
        catch_up(run)
        nudged = []
        monkeypatch.setattr(rounds, "nudge", lambda queue, task, run_id: nudged.append(run_id))
        rounds.sweep()
        for run_id in nudged:
            rounds.summarise(run_id)
        return nudged

    return work


def assert_as_in_a_whole_replay(client, run):
    population, told = Ideas(run.search.plan).population(), {"model_scores": [], "model_weights": []}
    for row in replay(run, population):
        if row.island is not None or row.number == 1:
            told["model_scores"].append(population.model_standings())
            told["model_weights"].append(population.model_weights())
    course = selectors.course(run)
    for name, by_round in told.items():
        sampled = [*range(0, len(by_round), 32), len(by_round) - 1]
        assert course[name] == {label: [(at, by_round[at][label]) for at in sampled] for label in by_round[0]}
    pages = [client.get(f"/runs/{run.pk}/diary/", {"page": page}).context["text"] for page in range(1, 32)]
    assert "\n".join(pages) + "\n" == history.diary_of(run)


def test_saved_rounds_give_what_a_whole_replay_does_before_and_after_a_ban(client, run, work):
    assert (work(), work()) == ([run.pk], [])
    assert_as_in_a_whole_replay(client, run)

    with recording(run.pk) as recorder:
        recorder.flag([74, 150, run.best_number], Flag.BANNED)

    assert work() == [run.pk]
    assert_as_in_a_whole_replay(client, run)


@pytest.mark.parametrize("path", ["search/", "diary/", "diary/?page=15", "diary/?page=31"])
def test_a_page_replays_little_whether_or_not_workers_have_caught_up(client, run, work, monkeypatch, path):
    spans, next_rows = [], rounds.Rounds.next_rows

    def counted(part, run, upto):
        spans.append(upto - part.upto)
        return next_rows(part, run, upto)

    def visit():
        spans.clear()
        return client.get(f"/runs/{run.pk}/{path}").text, sum(spans)

    monkeypatch.setattr(rounds.Rounds, "next_rows", counted)

    text, replayed = visit()
    assert replayed <= REACH
    assert ("reload in a moment" in text) == (path != "diary/")

    work()
    text, replayed = visit()
    assert 0 < replayed <= BLOCK + A_PAGE
    assert "reload in a moment" not in text


def test_rounds_that_were_read_before_a_ban_are_not_saved(run, monkeypatch):
    catch_up(run)
    extend = rounds.Rounds.extend

    def overtaken(part, run, upto):
        extend(part, run, upto)
        with recording(run.pk) as recorder:
            recorder.flag([5], Flag.BANNED)

    monkeypatch.setattr(rounds.Rounds, "extend", overtaken)
    rounds.summarise(run.pk)

    assert rounds.Rounds.saved(run).upto == 0
