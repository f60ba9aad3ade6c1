"""The rules for repeats, on whole simulated leaderboards."""

import random
import statistics

import pytest

from fleet.trust.verdicts import Field, Sample, judge


def settle(draws, rng, *, later=lambda score: score):
    """Each draw scores one candidate. Returns the winner, the number flagged and the number of repeats."""
    samples = [Sample(number, draw(rng, True), []) for number, draw in enumerate(draws)]
    standing = sorted(samples, key=lambda it: -it.score)
    while True:
        best, *others = standing
        control = min(others, key=lambda it: (it in others[:3], abs(it.number - best.number)), default=None)
        verdict = judge(Field(best, control, others[:3], []), most=5, is_final=True)
        for number in verdict.repeat:
            samples[number].repeats.append(later(draws[number](rng, False)))
        if verdict.objection:
            del standing[0]
        elif not verdict.repeat:
            return best.number, len(samples) - len(standing), sum(len(it.repeats) for it in samples)


def noisy(mean, deviation):
    return lambda rng, is_first: rng.gauss(mean, deviation)


def lucky(first, afterwards):
    return lambda rng, is_first: first if is_first else afterwards(rng, False)


def test_an_exact_winner_costs_two_evaluations():
    assert settle([noisy(score, 0) for score in (1, 3, 2)], random.Random(0)) == (1, 0, 2)


@pytest.mark.parametrize("afterwards", [noisy(1, 0), noisy(6, 0), lambda *_: None])
def test_a_score_that_does_not_come_again_is_flagged_even_if_it_would_still_lead(afterwards):
    draws = [noisy(1, 0), noisy(5, 0), lucky(100, afterwards), noisy(2, 0)]

    assert settle(draws, random.Random(0))[:2] == (1, 1)


@pytest.mark.parametrize(
    "draw",
    [
        noisy(0, 1),
        lambda rng, _: -rng.lognormvariate(0, 0.5),  # timings
        lambda rng, _: sum(rng.random() < 0.6 for _ in range(10)) / 10,  # random trials
    ],
)
def test_honest_noise_flags_few(draw):
    flagged = [settle([draw] * 200, random.Random(seed))[1] for seed in range(40)]

    assert statistics.median(flagged) <= 3
    assert max(flagged) <= 20


def test_a_lucky_outlier_among_noisy_candidates_is_not_the_best():
    draws = [noisy(10, 1)] * 20 + [lucky(16, noisy(6, 1))]

    assert all(settle(draws, random.Random(seed))[0] != 20 for seed in range(40))


def test_a_gambler_cannot_hide_behind_its_own_spread():
    draws = [noisy(50, 0.1)] * 5 + [lucky(100, lambda rng, _: 100 * (rng.random() < 0.1))]

    assert sum(settle(draws, random.Random(seed))[0] == 5 for seed in range(100)) <= 3


@pytest.mark.parametrize("later", [lambda score: 2 * score, lambda score: None])
def test_a_machine_that_has_slowed_down_or_broken_is_not_held_against_the_winner(later):
    draws = [noisy(-seconds, 0.01) for seconds in (5, 4, 1, 3, 2, 6)]

    assert settle(draws, random.Random(0), later=later)[:2] == (2, 0)


def test_the_last_one_standing_is_not_flagged():
    assert settle([lucky(9, noisy(1, 0))], random.Random(0))[:2] == (0, 0)


def test_extreme_scores_are_judged_like_any_others():
    sample = Sample(0, 1.7e308, [1.7e308, -1.7e308, -1.7e308])

    assert not sample.is_outlier
