import random
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.engine.archive import Archive, traits_of
from fleet.engine.population import Population
from fleet.engine.programs import Attempt, Program
from tests.fleet.plans import plan_with

scores = st.lists(st.none() | st.integers(-50, 50).map(float), min_size=1, max_size=60)


def search(count, result, seed=0.0, **plan):
    """The population and its choices. `result` gives a score, or a score and more fields of the attempt."""
    population, choices = Population(plan_with(**plan)), []
    population.seed(Program(0, seed))
    for index in range(count):
        choices.append(choice := population.choose(index, random.Random(index)))
        assert choice.parent not in choice.examples
        score, more = found if isinstance(found := result(index, choice), tuple) else (found, {})
        known = (choice.parent.number, choice.parent.score, choice.era, choice.mends, choice.tries)
        attempt = Attempt(choice.island, choice.model, choice.edit, *known, **more)
        population.tell(Program(index + 1, score, feedback=f"said of {index + 1}"), attempt)
    return population, choices


def grown(scores, **plan):
    plan = {"islands": 3, "population_size": 7, "migration_interval": 4, "restart_after": 5} | plan
    return search(len(scores) - 1, lambda index, choice: scores[index + 1], scores[0], **plan)


def bests(population):
    return [island.archive.best.score for island in population.islands]


@given(scores, st.sampled_from([(1e-9, 0), (1e12, -1e15), (1, -1000)]))
def test_choices_do_not_depend_on_the_scale_or_sign_of_scores(scores, transform):
    scale, shift = transform
    runs = grown(scores)[1], grown([None if s is None else s * scale + shift for s in scores])[1]

    assert len({tuple((c.parent.number, c.edit) for c in choices) for choices in runs}) == 1


@given(scores, st.integers(1, 5), st.integers(1, 12))
def test_the_best_survives_within_the_size_and_no_invalid_proposal_gets_in(scores, islands, size):
    population, _ = grown(scores, islands=islands, population_size=size)
    living = [program for island in population.islands for program in island.archive.programs]

    assert len(living) <= max(size, islands)
    assert all(program.score is not None or program.number == 0 for program in living)
    if valid := [score for score in scores if score is not None]:
        assert max(valid) in bests(population)


def test_an_empty_program_is_rewritten_since_no_edit_could_apply_to_it():
    population = Population(plan_with(edits=["diff"]))
    population.seed(Program(0, None, files={"init.py": "\n"}))

    assert population.choose(0, random.Random(0)).edit == "rewrite"


def test_better_programs_are_chosen_more_often_and_the_worst_still_is():
    population, _ = grown([-4.0, -3.0, -2.0, -1.0], islands=1)
    rng = random.Random(0)

    chosen = Counter(population.choose(0, rng).parent.number for _ in range(5000))

    assert [number for number, _ in chosen.most_common()] == [3, 2, 1, 0]


def test_a_program_reaches_another_island_only_by_migration():
    assert bests(grown([0.0, 9.0, *[1.0] * 4], migration_interval=2)[0]) == [9, 1, 1]
    assert bests(grown([0.0, 9.0, *[1.0] * 5], migration_interval=2)[0]) == [9, 9, 1]


def test_an_island_is_shown_only_its_own_programs_and_failures():
    _, choices = search(90, lambda index, choice: index if index % 7 else None, islands=3)

    for choice in choices:
        shown = [program.number for program in (choice.parent, *choice.examples)]
        shown += [int(choice.last_failure.split()[-1])] if choice.last_failure else []
        assert {(number - 1) % 3 for number in shown if number} <= {choice.island}


def test_a_stagnant_island_starts_again_in_shelter_and_the_leader_does_not():
    plan = {"islands": 2, "restart_after": 4, "migration_interval": 1}

    assert bests(grown([0.0, 9.0, 5.0, *[1.0] * 6], **plan)[0]) == [9, 9]
    assert bests(grown([0.0, 9.0, 5.0, *[1.0] * 10], **plan)[0]) == [9, 1]


def test_a_weak_program_of_its_own_kind_outlives_better_lookalikes():
    archive = Archive(6)
    archive.admit(Program(0, 1.0, traits=[100]))
    for number in range(1, 50):
        archive.admit(Program(number, 1.0 + number, traits=[1]))

    assert [program.number for program in archive.programs] == [49, 48, 47, 46, 45, 0]


def test_traits_are_the_named_metrics_or_else_the_first_that_are_not_timings():
    metrics = {"combined_score": 1, "eval_time": 0.3, "note": "x", "km": 12}

    assert traits_of({"a": "abc"}, metrics, None) == [12, 3]
    assert traits_of({"a": "abc"}, metrics, ["eval_time"]) == [0.3]


@pytest.mark.parametrize("repairs", [0, 1, 3])
def test_a_broken_program_is_repaired_with_its_error_a_bounded_number_of_times(repairs):
    _, choices = search(repairs + 2, lambda index, choice: (None, {"is_broken": True}), repairs=repairs)

    assert [choice.edit == "repair" for choice in choices] == [False, *[True] * repairs, False]
    assert [choice.parent.feedback for choice in choices[1:-1]] == [
        f"said of {n + 1}" for n in range(repairs)
    ]


def test_a_failed_edit_is_asked_for_again_with_the_reason():
    _, [first, again, fresh] = search(3, lambda index, choice: (None, {"is_usable": False}))

    assert (again.parent, again.edit, again.last_failure) == (first.parent, first.edit, "said of 1")
    assert fresh.mends is None


def shares(result, field, **plan):
    choices = search(600, result, **plan)[1][300:]
    return {name: count / 300 for name, count in Counter(getattr(c, field) for c in choices).items()}


def test_the_kind_of_edit_that_gains_gets_most_calls():
    rng = random.Random(0)

    def result(index, choice):
        return index if rng.random() < (0.4 if choice.edit == "rewrite" else 0.05) else -1.0

    assert shares(result, "edit")["rewrite"] > 0.7


def test_a_failing_model_loses_its_share_even_while_nothing_gains():
    def result(index, choice):
        return -1.0 if choice.model == "sound" else (None, {"is_usable": False})

    assert shares(result, "model", models=["sound", "failing"], repairs=0)["sound"] > 0.7


@pytest.mark.parametrize("cheap", ["small", "tuner"])
def test_of_two_equally_good_models_the_cheaper_gets_most_calls(cheap):
    rng = random.Random(0)

    def result(index, choice):
        cost = {"tuner": 0, "small": 0.01, "large": 0.2}[choice.model]
        return index if rng.random() < 0.3 else -1.0, {"cost": cost, "tokens": 100}

    assert shares(result, "model", models=[cheap, "large"])[cheap] > 0.7


def test_a_forgotten_program_is_never_built_on_and_an_emptied_island_has_its_seed():
    population, _ = grown([0.0, 5.0], islands=1, population_size=1)

    population.forget({1})

    assert population.choose(0, random.Random(0)).parent.number == 0
