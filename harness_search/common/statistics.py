"""Intervals and tests on scores in 0..1. The unit is a case or a group, never a trial."""

import math
from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean, stdev

LEVEL = 0.95
ALPHA = (1 - LEVEL) / 2
"""For one-sided p-values, so that a test agrees with its end of the interval."""
DEFAULT_MARGIN = 0.05
"""The loss of accuracy that a switch may cost."""
POWER = 0.8
MOST_CASES = 100_000
_NORMAL = NormalDist()
_Z = _NORMAL.inv_cdf(1 - ALPHA)

type Units = Sequence[Sequence[float]]
"""For each independent group of cases, each case's mean over its trials."""


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Spread:
    """Of one figure over repeated searches."""

    count: int
    mean: float
    deviation: float | None
    """The sample standard deviation; None for a single search."""
    least: float
    most: float


@dataclass(frozen=True)
class Scores:
    """By case, the mean over trials."""

    graded: Mapping[str, float]
    least: Mapping[str, float]
    most: Mapping[str, float]
    """These two count a rollout that has no grade as 0 and as 1."""

    @classmethod
    def of(cls, scores: Mapping[str, Collection[float]], trials: int) -> "Scores":
        """`scores` has every planned case, with the scores of those trials that have one."""
        return cls(
            {case: fmean(own) for case, own in scores.items() if own},
            {case: math.fsum(own) / trials for case, own in scores.items()},
            {case: (math.fsum(own) + (trials - len(own))) / trials for case, own in scores.items()},
        )

    def on(self, cases: Collection[str]) -> "Scores":
        """Its mean is then over these cases. The bounds still cover all."""
        return replace(self, graded={c: x for c, x in self.graded.items() if c in cases})

    def minus(self, other: "Scores", units: Sequence[Sequence[str]]) -> "Comparison":
        return Comparison(
            paired(self.graded, other.graded, units),
            paired(self.least, other.most, units),
            paired(self.most, other.least, units),
        )


@dataclass(frozen=True)
class Comparison:
    """Paired differences: as graded, and at the two extremes that missing grades allow."""

    graded: Units
    worst: Units
    best: Units

    @classmethod
    def complete(cls, differences: Units) -> "Comparison":
        return cls(differences, differences, differences)

    def __bool__(self) -> bool:
        return bool(self.graded)

    @property
    def gain(self) -> Estimate:
        """Its interval covers whatever the missing grades may be."""
        estimates = [gain(units) for units in (self.graded, self.worst, self.best)]
        low, high = min(one.low for one in estimates), max(one.high for one in estimates)
        return Estimate(estimates[0].value, low, high)


def shared_cases(graded: Sequence[Collection[str]]) -> set[str]:
    """Those that every measurement has, so that their means differ by the paired gain.

    If they share none, each keeps its own.
    """
    every = {case for own in graded for case in own}
    return every.intersection(*graded) or every


def by_unit(values: Mapping[str, float], units: Sequence[Sequence[str]]) -> list[list[float]]:
    """Group values by the ids of tied cases, leaving out cases that have none."""
    grouped = ([values[case] for case in unit if case in values] for unit in units)
    return [unit for unit in grouped if unit]


def paired(
    after: Mapping[str, float], before: Mapping[str, float], units: Sequence[Sequence[str]]
) -> list[list[float]]:
    """The differences on the cases that both have."""
    return by_unit({case: after[case] - before[case] for case in after if case in before}, units)


def accuracy(units: Units) -> Estimate:
    """Wilson's interval, on as many cases as the units are worth. A unit is a list of scores."""
    mean, variance = _mean_and_variance(units)
    count, widest = len(units), mean * (1 - mean)
    # Units that pass or fail whole have the widest variance. Three such are added, as a few
    # units can happen to agree.
    share = variance / widest if widest > 1e-12 else 1.0
    z2 = _Z**2 * (count * share + 3) / (count + 3) / count
    centre = (mean + z2 / 2) / (1 + z2)
    half = (z2 * mean * (1 - mean) + z2**2 / 4) ** 0.5 / (1 + z2)
    return _around(mean, centre, half, least=0.0)


def gain(units: Units) -> Estimate:
    """The mean of paired differences, with Agresti and Min's interval: half a case is added to
    each of the four outcomes, so that a few cases that agree do not make it vanish."""
    differences = _Differences.of(units)
    centre, error = differences.padded(len(units))
    return _around(differences.mean, centre, _Z * error, least=-1.0)


def _around(mean: float, centre: float, half: float, least: float) -> Estimate:
    return Estimate(mean, max(least, min(mean, centre - half)), min(1.0, max(mean, centre + half)))


def p_of_gain(units: Units) -> float:
    """The chance of so large a gain if the two were alike: a one-sided sign-flip test."""
    import numpy as np  # slow to import, and a single measurement does not need it

    totals = np.array([total for unit in units if abs(total := sum(unit)) > 1e-12])
    rng, flips, as_large = np.random.default_rng(0), 10_000, 0
    for _ in range(flips // 500):
        signs = rng.choice([-1.0, 1.0], (500, len(totals)))
        as_large += int((signs @ totals >= totals.sum() - 1e-9).sum())
    return (as_large + 1) / (flips + 1)


def is_improved(gain: Estimate, p_value: float) -> bool:
    """The paired test shows a gain, and so does the interval beside it."""
    return p_value <= ALPHA and gain.low > 0


def p_of_non_inferiority(units: Units, margin: float) -> float:
    """One-sided, against a true mean difference of -margin or less.

    One minus it is the p-value of the opposite claim, that the gap is wider than the margin.
    """
    return _NORMAL.cdf(-_Differences.of(units).lead_over(margin, len(units)))


def cases_needed(units: Units, margin: float, alpha: float = ALPHA) -> int | None:
    """How many more cases would show, with `POWER`, on which side of -margin the difference is,
    if it is as observed. None if that takes over `MOST_CASES`."""
    differences = _Differences.of(units)
    z = _NORMAL.inv_cdf(1 - alpha) + _NORMAL.inv_cdf(POWER)
    count, size = len(units), sum(map(len, units)) / len(units)

    def is_enough(more: int) -> bool:
        return abs(differences.lead_over(margin, count + more)) >= z

    choices = range(1, math.ceil(MOST_CASES / size))
    index = bisect_left(choices, True, key=is_enough)
    return math.ceil(choices[index] * size) if index < len(choices) else None


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjusted so that the chance of any false claim among them stays within the level."""
    adjusted, floor = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = adjusted[index] = max(floor, min(1.0, p_values[index] * (len(p_values) - rank)))
    return adjusted


def pass_hat_k(trials: Sequence[Sequence[float]], k: int) -> float | None:
    """The chance that k trials of a case all get full marks, given each case's scores.

    Cases with fewer than k trials are left out; None if all are.
    """
    chances = [
        math.comb(sum(score >= 1 for score in scores), k) / math.comb(len(scores), k)
        for scores in trials
        if len(scores) >= k
    ]
    return fmean(chances) if chances else None


def spread(values: Sequence[float]) -> Spread:
    deviation = stdev(values) if len(values) > 1 else None
    return Spread(len(values), fmean(values), deviation, min(values), max(values))


@dataclass(frozen=True)
class _Differences:
    mean: float
    variance: float
    swing: float
    """How far a unit tends to move if it moves at all: 1 for single cases that pass or fail."""

    @classmethod
    def of(cls, units: Units) -> "_Differences":
        moves = [abs(sum(unit) / len(unit)) for unit in units]
        return cls(*_mean_and_variance(units), (math.sumprod(moves, moves) + 1) / (sum(moves) + 1))

    def padded(self, count: int) -> tuple[float, float]:
        """Agresti and Min's centre and standard error, for this many units."""
        centre = self.mean * count / (count + 2)
        square = (count * (self.variance + self.mean**2) + self.swing) / (count + 2)
        return centre, math.sqrt((square - centre**2) / (count + 2))

    def lead_over(self, margin: float, count: int) -> float:
        """By how many standard errors the mean is above -margin."""
        centre, error = self.padded(count)
        z, lead = (centre + margin) / error, self.mean + margin
        if lead <= 0:
            return min(z, 0.0)
        # Forty cases that all agree can hide a failure in one case of twenty, though the interval
        # says not. So the lead must also hold with the variance that such failures would bring.
        at_margin = min(self.variance + self.mean**2 + lead, 1.0) - margin**2
        return max(0.0, min(z, lead / math.sqrt(max(at_margin, 1e-12) / count)))


def _mean_and_variance(units: Units) -> tuple[float, float]:
    """The mean over cases, and the variance between units, which count by their size."""
    cases = sum(map(len, units))
    mean = math.fsum(map(sum, units)) / cases
    spread = fmean((sum(unit) - mean * len(unit)) ** 2 for unit in units)
    return mean, spread / (cases / len(units)) ** 2
