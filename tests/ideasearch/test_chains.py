import pytest

from ideasearch import chains
from ideasearch.models import TextSearch
from portal.errors import InvalidArgumentError, NotAllowedError
from runs.models import Candidate, Run, RunState
from runs.recorder import NewCandidate, recording
from tests.ideasearch.conftest import launch, look


def seeds(plan):
    return [files[plan.filename] for files in plan.seeds]


def finish(run, ideas, state=RunState.COMPLETED):
    """The first idea is the seed."""
    with recording(run.pk) as recorder:
        recorder.add_candidates(
            [
                NewCandidate(Candidate(score=score, origin="model" if place else "seed"), {"idea.txt": text})
                for place, (text, score) in enumerate(ideas.items())
            ]
        )
        recorder.set_state(state, "")
    return run


@pytest.fixture
def first(member):
    return lambda **fields: launch(member, example="pi", models="tuner", **fields)


def test_a_next_round_has_the_top_distinct_ideas_and_the_edited_prompt(member, first):
    run = finish(first(), {"a": 1, "b": 5, " b\n": 4, "c": 3, "bad": None, "d": 2})

    plan = launch(member, from_run=run.pk, top=3, prologue="Edited").search.plan

    assert (seeds(plan), plan.framing.prologue) == (["b", "c", "d"], "Edited\n")
    assert plan.framing.epilogue == run.search.plan.framing.epilogue


def test_ideas_that_magnus_cannot_carry_are_reported_and_the_fleet_takes_them_whole(
    member, first, connected, station
):
    ideas = {"fine": 1, "a\n---\nb": 3, "x" * 70_000: 2, "  a = 1\n  return a": 1.5}
    run = finish(first(), ideas)

    there = look(
        launch(member, from_run=run.pk, backend="magnus", models="stub", evaluator_blueprint_id="pi-eval")
    )

    assert station.searches[0].request["parameters"]["initial_ideas"] == "fine"
    split, long, indented = there.events.filter(level="warning").values_list("message", flat=True)
    assert "Candidate 1 " in split
    assert "longer than" in long
    assert "indented" in indented
    assert set(seeds(launch(member, from_run=run.pk).search.plan)) == set(ideas)


def test_an_automatic_chain_launches_each_round_once_and_no_more_than_asked(first):
    first(rounds=3)

    for best in (1, 2, 3):
        finish(Run.objects.first(), {"seed": best - 1, "found": best})
        chains.sweep()
        chains._go_on(Run.objects.last().pk)  # as a worker with a stale list would

    summary = chains.summary(Run.objects.last())
    assert [each["best_score"] for each in summary["rounds"]] == [1, 2, 3]
    assert summary["rounds"][2]["best"] == [(4, 2), (5, 3)]
    assert (Run.objects.count(), summary["goes_on"]) == (3, False)


@pytest.mark.parametrize(
    ("found", "state", "ending"),
    [(9, "completed", "reached the target"), (1, "completed", "no gain"), (5, "failed", "did not complete")],
)
def test_an_automatic_chain_stops_and_says_why(first, found, state, ending):
    finish(first(rounds=3, target=9), {"seed": 1, "found": found}, state)

    chains.sweep()

    assert ending in TextSearch.objects.get().ending


def test_a_chain_stops_when_its_owner_has_left_the_team(first, member):
    finish(first(rounds=2), {"seed": 1, "found": 2})
    member.memberships.all().delete()

    chains.sweep()

    assert "could not be launched" in TextSearch.objects.get().ending


def test_a_round_cannot_be_added_by_hand_where_one_is_about_to_follow(first, member):
    run = finish(first(rounds=2), {"seed": 1, "found": 2})

    with pytest.raises(InvalidArgumentError, match="automatic chain"):
        launch(member, from_run=run.pk)


def test_a_teammate_cannot_spend_a_private_key_on_a_next_round(member, owner, connected, station):
    keys = {"A": [{"api_key": "mine", "base_url": f"{station.url}/v1", "model": "stub"}]}
    run = finish(launch(member, example="pi", models="A", api_keys=keys), {"seed": 1})

    with pytest.raises(NotAllowedError, match="private to member"):
        launch(owner, from_run=run.pk)


def test_a_search_launched_again_keeps_seeds_that_hold_a_separator(member, first):
    run = launch(member, from_run=finish(first(), {"a\n---\nb": 2, "c": 1}).pk)

    again = launch(member, like_run=run.pk, initial_ideas="a\r\n---\r\nb\r\n---\r\nc", cycles=1)

    assert (seeds(again.search.plan), again.planned) == (["a\n---\nb", "c"], 32)
