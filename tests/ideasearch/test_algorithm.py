import math
import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.engine.ideas import IdeaPopulation
from fleet.engine.programs import Attempt, Choice, Program
from fleet.engine.prompts import idea_prompt
from tests.fleet.plans import plan_with


def population(islands=1, interactions=1000, seeds=(0.0,), models=("a",), examples=3):
    made = IdeaPopulation(islands=islands, interactions=interactions, models=models, examples=examples)
    for number, score in enumerate(seeds):
        made.seed(Program(number, score))
    return made


@pytest.mark.parametrize("scores", [(100, 0), (1, 0), (-5, -55)])
def test_the_best_is_drawn_before_the_worst_as_in_ideasearch_at_any_scale(scores):
    made, rng = population(seeds=scores), random.Random(0)

    firsts = Counter(made.choose(0, rng).parent.number for _ in range(3000))

    assert firsts[0] / 3000 == pytest.approx(0.88, abs=0.02)


@pytest.mark.parametrize(
    ("bests", "after"),
    [
        ([1, 2], [2, 2]),
        ([3, 1, 2], [3, 3, 2]),
        ([4, 3, 2, 1], [4, 3, 3, 4]),
        ([1, 2, 3, 4, 5], [5, 4, 3, 4, 5]),
    ],
)
def test_between_cycles_the_bottom_half_restarts_from_the_top_halfs_best(bests, after):
    made = population(islands=len(bests), interactions=1)
    for island, score in enumerate(bests):
        made.tell(Program(score, score), Attempt(island, "a"))
    assert [island.best_score for island in made.islands] == bests

    made.choose(0, random.Random(0))

    assert [island.best_score for island in made.islands] == after
    assert [len(island.ideas) for island in made.islands] == [
        2 if a == b else 1 for a, b in zip(after, bests, strict=True)
    ]


@pytest.mark.parametrize("poor", [None, -100.0, 0.0])
def test_a_model_with_poor_recent_results_is_asked_less(poor):
    made = population(models=("good", "poor"))
    for number in range(1, 41, 2):
        made.tell(Program(number, 100.0), Attempt(0, "good"))
        made.tell(Program(number + 1, poor), Attempt(0, "poor"))

    assert made.model_weights()["poor"] < 0.13


@given(
    st.lists(
        st.tuples(
            st.integers(0, 2), st.none() | st.floats(allow_nan=False, allow_infinity=False), st.booleans()
        )
    )
)
def test_choosing_changes_nothing_so_a_replay_gives_the_same_islands(results):
    live, replayed = (population(3, 2, seeds=[None]) for _ in "12")
    for number, (island, score, chooses) in enumerate(results, 1):
        if chooses:
            choice = live.choose(number, random.Random(0))
            assert choice.parent not in choice.examples
        for each in (live, replayed):
            each.tell(Program(number, score), Attempt(island, "a"))

    assert [island.ideas for island in live.islands] == [island.ideas for island in replayed.islands]


def test_the_prompt_has_ideasearchs_layout():
    choice = Choice(
        0, Program(0, 87.5, files={"idea": "3"}, feedback="low"), [Program(1, -1.0, files={"idea": "4"})], ""
    )

    assert idea_prompt(choice, plan_with(framing={"prologue": "Before\n", "epilogue": "After"})) == (
        "Before\nExample Section\n[Example 1]\nContent: \n3\nScore：87.5\nInfo：low\n"
        "[Example 2]\nContent: \n4\nScore：-1.0\nAfter"
    )


@pytest.mark.parametrize("outlier", [60.0, 1e6])
def test_later_examples_are_weighted_too_and_never_drawn_twice(outlier):
    made, rng = population(seeds=(outlier, -100.0), examples=4), random.Random(0)
    made.choose(0, rng)
    for number, score in (2, outlier - 50), (3, outlier - 100):
        made.tell(Program(number, score), Attempt(0, "a"))

    draws = [made.choose(0, rng) for _ in range(3000)]

    seconds = Counter(draw.examples[0].number for draw in draws if draw.parent.number == 0)
    assert seconds[2] / seconds[3] == pytest.approx(math.e, rel=0.15)
    assert {len(draw.examples) for draw in draws} == {3}
