"""Intervals and tests on scores in 0..1. The unit is a case or a group, never a trial."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

LEVEL = 0.95


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


def accuracy(units: Sequence[Sequence[float]]) -> Estimate:
    """Wilson's interval, on as many cases as the units are worth. A unit is a list of scores."""
    mean, variance, cases = _mean_and_variance(units)
    worth = min(mean * (1 - mean) / variance, cases) if variance > 1e-15 else len(units)
    z2 = 1.959964**2 / worth
    centre = (mean + z2 / 2) / (1 + z2)
    half = (z2 * mean * (1 - mean) + z2**2 / 4) ** 0.5 / (1 + z2)
    return Estimate(mean, max(0.0, centre - half), min(1.0, centre + half))


def gain(units: Sequence[Sequence[float]]) -> Estimate:
    """The mean of paired differences, with Agresti and Min's interval: half a case is added to
    each of the four outcomes, so that a few cases that agree do not make it vanish."""
    mean, variance, _ = _mean_and_variance(units)
    count = len(units)
    centre = mean * count / (count + 2)
    padded = (variance * count * (count - 1) + count * mean**2 + 1) / (count + 2) - centre**2
    half = 1.959964 * (max(padded, 0.0) / (count + 2)) ** 0.5
    return Estimate(mean, max(-1.0, min(mean, centre - half)), min(1.0, max(mean, centre + half)))


def p_of_gain(units: Sequence[Sequence[float]]) -> float:
    """The chance of so large a gain if the two were alike: a one-sided sign-flip test."""
    totals = np.array([total for unit in units if abs(total := sum(unit)) > 1e-12])
    rng, flips, as_large = np.random.default_rng(0), 10_000, 0
    for _ in range(flips // 500):
        signs = rng.choice([-1.0, 1.0], (500, len(totals)))
        as_large += int((signs @ totals >= totals.sum() - 1e-9).sum())
    return (as_large + 1) / (flips + 1)


def _mean_and_variance(units: Sequence[Sequence[float]]) -> tuple[float, float, int]:
    """The mean over cases, its variance with units as clusters, and the number of cases."""
    totals, sizes = np.array([sum(unit) for unit in units]), np.array([len(u) for u in units])
    mean, count = totals.sum() / sizes.sum(), len(units)
    spread = ((totals - mean * sizes) ** 2).sum() / sizes.sum() ** 2
    return float(mean), float(spread * count / max(count - 1, 1)), int(sizes.sum())
