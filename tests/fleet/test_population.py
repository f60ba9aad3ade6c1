import random
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st

from fleet.engine.population import Population, Program

scores = st.lists(st.none() | st.integers(-50, 50).map(float), min_size=1, max_size=60)


def grown(scores, *, islands=3, size=7, interval=4):
    """The population, and the parent of each proposal, for a seed and proposals with these scores."""
    population = Population(islands=islands, size=size, migration_interval=interval)
    population.seed(Program(0, scores[0]))
    parents = []
    for index, score in enumerate(scores[1:]):
        choice = population.choose(index, 2, random.Random(index))
        assert choice.parent not in choice.examples
        parents.append(choice.parent.number)
        population.tell(choice.island, Program(index + 1, score, feedback="broken"))
    return population, parents


@given(scores, st.sampled_from([(1e-9, 0), (1e12, -1e15), (1, -1000)]))
def test_choices_do_not_depend_on_the_scale_or_sign_of_scores(scores, transform):
    scale, shift = transform

    assert grown(scores)[1] == grown([None if s is None else s * scale + shift for s in scores])[1]


@given(scores, st.integers(1, 5), st.integers(1, 12))
def test_the_best_survives_within_the_size_and_no_invalid_proposal_gets_in(scores, islands, size):
    population, _ = grown(scores, islands=islands, size=size)
    survivors = population.programs().values()

    assert sum(len(island.programs) for island in population.islands) <= max(size, islands)
    assert all(program.score is not None or program.number == 0 for program in survivors)
    if valid := [score for score in scores if score is not None]:
        assert max(valid) in [program.score for program in survivors]


def test_better_programs_are_chosen_more_often_and_the_worst_still_is():
    population, _ = grown([-4.0, -3.0, -2.0, -1.0], islands=1)
    rng = random.Random(0)

    chosen = Counter(population.choose(0, 0, rng).parent.number for _ in range(2000))

    assert [number for number, _ in chosen.most_common()] == [3, 2, 1, 0]


def test_a_program_reaches_another_island_only_by_migration():
    def best_by_island(proposals):
        population, _ = grown([0.0, 9.0, *[1.0] * (proposals - 1)], interval=2)
        return [island.programs[0].score for island in population.islands]

    assert best_by_island(5) == [9, 1, 1]
    assert best_by_island(6) == [9, 9, 1]


def test_an_island_remembers_its_latest_failure_until_it_has_a_success():
    def remembered(scores):
        return grown(scores, islands=1)[0].choose(0, 0, random.Random(0)).last_failure

    assert remembered([0.0, None]) == "broken"
    assert remembered([0.0, None, 1.0]) == ""
