"""What a test split of a given size can show."""

from bisect import bisect_left

import numpy as np

LEVEL = 0.05
POWER = 0.8
BROKEN = 0.05
"""The share of cases that the better harness is assumed to break."""


def power(cases: int, gain: float) -> float:
    """The chance that an exact two-sided sign test on paired pass/fail results shows the gain."""
    from scipy.stats import binom

    changed = gain + 2 * BROKEN
    fewest, most = binom.interval(1 - 1e-9, cases, changed)
    differing = np.arange(fewest, most + 1)
    most_broken = binom.ppf(LEVEL / 2, differing, 0.5) - 1
    shown = binom.cdf(most_broken, differing, BROKEN / changed)
    return float(binom.pmf(differing, cases, changed) @ shown)


def detectable_gain(cases: int) -> float | None:
    """The smallest gain in accuracy, to 0.001, that is shown with `POWER`; None if none is."""
    steps = range(1, round((1 - 2 * BROKEN) * 1000))
    index = bisect_left(steps, POWER, key=lambda step: power(cases, step / 1000))
    return steps[index] / 1000 if index < len(steps) else None
