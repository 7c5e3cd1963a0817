"""What a test split of a given size can show."""

from bisect import bisect_left

LEVEL = 0.05
POWER = 0.8
BROKEN = 0.05
"""The share of cases that the better harness is assumed to break."""


def power(cases: int, gain: float) -> float:
    """The chance that an exact two-sided sign test on paired pass/fail results shows the gain."""
    import numpy as np
    from scipy.special import bdtr, bdtrik  # scipy.stats takes a second to import

    changed = gain + 2 * BROKEN
    mean, reach = cases * changed, 4 * cases**0.5  # eight standard deviations or more
    differing = np.arange(max(1, int(mean - reach)), min(cases, int(mean + reach)) + 1)
    chances = bdtr(differing, cases, changed) - bdtr(differing - 1, cases, changed)
    most_broken = np.ceil(bdtrik(LEVEL / 2, differing, 0.5)) - 1
    can_show = 0.5**differing < LEVEL / 2
    shown = bdtr(most_broken[can_show], differing[can_show], BROKEN / changed)
    return float(chances[can_show] @ shown)


def detectable_gain(cases: int) -> float | None:
    """The smallest gain in accuracy, to 0.001, that is shown with `POWER`; None if none is."""
    steps = range(1, round((1 - 2 * BROKEN) * 1000))
    index = bisect_left(steps, POWER, key=lambda step: power(cases, step / 1000))
    return steps[index] / 1000 if index < len(steps) else None
