import numpy as np
import pytest
from scipy import stats

from harness_search.common.statistics import (
    ALPHA,
    accuracy,
    cases_needed,
    gain,
    holm,
    is_improved,
    p_of_gain,
    p_of_non_inferiority,
    paired,
    pass_hat_k,
    spread,
)


def singly(values):
    return [[float(value)] for value in values]


@pytest.mark.parametrize("right", [0, 13, 60])
def test_accuracy_on_independent_cases_has_wilsons_interval(right):
    found = accuracy(singly([1] * right + [0] * (60 - right)))
    wilson = stats.binomtest(right, 60).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(tuple(wilson), abs=0.002)


def test_an_interval_holds_its_own_value_when_all_cases_agree():
    for count in range(1, 100):
        assert accuracy([[1.0]] * count).high == 1 and accuracy([[0.0]] * count).low == 0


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


@pytest.mark.parametrize(("groups", "size", "trials"), [(60, 1, 3), (20, 5, 1)])
def test_the_interval_of_an_accuracy_covers_the_truth_with_trials_or_groups(groups, size, trials):
    rng = np.random.default_rng(0)
    ease = rng.beta(1.6, 0.4, (2000, groups, 1))
    draws = rng.binomial(trials, ease, (2000, groups, size)) / trials
    covered = [found.low <= 0.8 <= found.high for found in map(accuracy, draws.tolist())]
    assert 0.93 <= np.mean(covered) <= 0.97


def test_a_harness_that_is_no_better_is_seldom_called_improved():
    draws = np.random.default_rng(0).choice([1, -1, 0], (200, 60), p=[0.1, 0.1, 0.8])
    called = [is_improved(gain(units), p_of_gain(units)) for units in map(singly, draws)]
    assert np.mean(called) <= 0.05
    better = singly([1] * 12 + [-1] + [0] * 47)
    assert is_improved(gain(better), p_of_gain(better))


def test_cases_that_all_agree_close_a_gap_only_once_they_rule_out_a_rare_failure():
    for cases in (20, 40, 70, 74, 200):
        chance_of_no_failure = 0.95**cases
        shown = p_of_non_inferiority(singly([0] * cases), 0.05) <= ALPHA
        assert shown == (chance_of_no_failure <= ALPHA)


def test_a_wide_gap_is_shown_from_the_other_side():
    assert 1 - p_of_non_inferiority(singly([-1] * 20 + [0] * 40), 0.05) <= ALPHA


def test_the_cases_needed_settle_the_question_about_four_times_in_five():
    seen = singly([1] * 6 + [-1] * 6 + [0] * 48)
    total = 60 + cases_needed(seen, 0.05)
    draws = np.random.default_rng(0).choice([1.0, -1.0, 0.0], (300, total, 1), p=[0.1, 0.1, 0.8])
    settled = np.mean([p_of_non_inferiority(units, 0.05) <= ALPHA for units in draws.tolist()])
    assert 0.72 <= settled <= 0.9
    assert cases_needed([unit * 5 for unit in seen], 0.05) == 5 * (total - 60)
    assert cases_needed(singly([-1] * 3 + [0] * 57), 0.05) is None


def test_holm_steps_down_and_keeps_the_order():
    assert holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])


def test_pass_hat_k_needs_full_marks_in_every_one_of_k_trials():
    trials = [[1, 1, 1], [1, 1, 0.9], [0, 0, 0]]
    assert [pass_hat_k(trials, k) for k in (1, 2, 3)] == pytest.approx([5 / 9, 4 / 9, 1 / 3])
    assert pass_hat_k(trials, 4) is None


def test_the_spread_of_searches():
    found = spread([0.2, 0.4, 0.9])
    assert (found.mean, found.deviation, found.most) == pytest.approx((0.5, 0.13**0.5, 0.9))
    assert spread([0.2]).deviation is None


def test_pairing_leaves_out_cases_that_only_one_side_has():
    assert paired({"a": 1, "b": 1, "c": 0}, {"a": 0, "c": 1}, [["a", "c"], ["b"]]) == [[1, -1]]
