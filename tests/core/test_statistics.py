import numpy as np
import pytest
from scipy import stats

from harness_search.core.statistics import accuracy, gain, p_of_gain


def singly(values):
    return [[float(value)] for value in values]


@pytest.mark.parametrize("right", [0, 13, 60])
def test_accuracy_on_independent_cases_has_wilsons_interval(right):
    found = accuracy(singly([1] * right + [0] * (60 - right)))
    wilson = stats.binomtest(right, 60).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(tuple(wilson), abs=0.002)


def test_copies_of_a_case_do_not_narrow_an_interval():
    scores = [1.0] * 7 + [0.0] * 3
    for estimate in (accuracy, gain):
        once, copied = estimate(singly(scores)), estimate([[score] * 20 for score in scores])
        assert copied.high - copied.low >= 0.99 * (once.high - once.low)


def test_the_interval_of_a_gain_covers_the_truth():
    draws = np.random.default_rng(0).choice([1, -1, 0], (2000, 60), p=[0.2, 0.05, 0.75])
    covered = [found.low <= 0.15 <= found.high for found in (gain(singly(row)) for row in draws)]
    assert 0.93 <= np.mean(covered) <= 0.97


def test_the_paired_test_is_the_sign_test_on_pass_or_fail():
    exact = stats.binomtest(9, 12, alternative="greater").pvalue
    assert p_of_gain(singly([1] * 9 + [-1] * 3 + [0] * 40)) == pytest.approx(exact, abs=0.01)
    assert p_of_gain(singly([0] * 40)) == 1
