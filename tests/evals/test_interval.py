"""How often the interval covers the true difference, on made-up scores."""

import random

import pytest

from legato.evals.interval import confidence_interval

EXPERIMENTS = 1000


def pass_rate(rng, chance, repeats):
    return sum(rng.random() < chance for _ in range(repeats)) / repeats


def repeated(rng):
    ease = rng.random() ** 0.5  # its mean is 2/3
    return pass_rate(rng, 0.8 * ease, 3) - pass_rate(rng, ease, 3)


def rare_break_under_repeats(rng):
    return pass_rate(rng, 0.05 if rng.random() < 0.1 else 0.95, 5) - pass_rate(rng, 0.95, 5)


# How one case's difference is drawn, and the true mean of that difference.
KINDS = {
    "continuous": (lambda rng: rng.gauss(0.05, 0.1), 0.05),
    "pass or fail": (lambda rng: pass_rate(rng, 0.8, 1) - pass_rate(rng, 0.7, 1), 0.1),
    "no change": (lambda rng: pass_rate(rng, 0.5, 1) - pass_rate(rng, 0.5, 1), 0),
    "rare breaks": (lambda rng: -pass_rate(rng, 0.1, 1), -0.1),
    "three repeats": (repeated, -0.2 * 2 / 3),
    "rare breaks, five repeats": (rare_break_under_repeats, -0.09),
}


def coverage(kind, cases):
    draw, truth = KINDS[kind]
    rng = random.Random(cases)
    intervals = [confidence_interval([draw(rng) for _ in range(cases)]) for _ in range(EXPERIMENTS)]
    return sum(low <= truth <= high for low, high in intervals) / EXPERIMENTS


@pytest.mark.parametrize("cases", [3, 5, 10, 30, 100])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.slow
def test_the_interval_covers_the_truth_about_95_times_in_100(kind, cases):
    covered = coverage(kind, cases)
    assert covered >= 0.91  # The least true rate here is 93%, and 1,000 experiments measure it to within 2 points.
    if cases == 100 or kind == "continuous":  # With few cases, pass-or-fail scores allow no exact rate.
        assert covered <= 0.975


def test_continuous_scores_get_students_interval():
    # The differences in Student's sleep data, whose interval every textbook gives.
    low, high = confidence_interval([1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4], scale=7)
    assert (low, high) == pytest.approx((0.700, 2.460), abs=0.002)


def test_no_change_in_ten_cases_is_no_proof_of_none():
    low, high = confidence_interval([0.0] * 10)
    assert low < -0.2 < 0.2 < high
