"""Switch, stay or measure more: paired tests, corrected across all the pairs of one report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from harness_search.common import statistics
from harness_search.common.statistics import ALPHA, Comparison, Estimate

type Verdict = Literal[
    "switch", "stay", "needs a judge", "not enough cases", "no baseline", "unfinished"
]

DEFAULT_MARGIN = 0.05


@dataclass(frozen=True)
class Gain:
    """Of the best harness over the starting one."""

    difference: Estimate
    p_value: float
    improved: bool


@dataclass(frozen=True)
class Gap:
    """The small model's accuracy minus the baseline's."""

    difference: Estimate
    cases: int
    p_closed: float
    p_wider: float
    more_cases: int | None
    """If neither is shown: how many more should settle it. None if that is out of reach."""
    needs_grades: bool = False
    """Neither is shown, and some rollouts have no grade."""

    @property
    def closed(self) -> bool:
        return self.p_closed <= ALPHA

    @property
    def wider(self) -> bool:
        return self.p_wider <= ALPHA


def gains(pairs: Sequence[Comparison]) -> list[Gain | None]:
    """One for each pair; None for a pair with no differences, which makes no claim.

    Here and in `gaps`, a claim must hold whatever the missing grades would have been.
    """
    adjusted = iter(statistics.holm([statistics.p_of_gain(one.worst) for one in pairs if one]))

    def judged(pair: Comparison) -> Gain:
        estimate, p_value = pair.gain, next(adjusted)
        return Gain(estimate, p_value, statistics.is_improved(estimate, p_value))

    return [judged(pair) if pair else None for pair in pairs]


def gaps(pairs: Sequence[Comparison], margin: float) -> list[Gap | None]:
    p_closed = [statistics.p_of_non_inferiority(one.worst, margin) for one in pairs if one]
    p_wider = [1 - statistics.p_of_non_inferiority(one.best, margin) for one in pairs if one]
    adjusted = zip(statistics.holm(p_closed), statistics.holm(p_wider), strict=True)

    def judged(pair: Comparison) -> Gap:
        closed, wider = next(adjusted)
        is_open = min(closed, wider) > ALPHA
        needs_grades, more = is_open and pair.worst != pair.best, None
        if is_open and not needs_grades:
            more = statistics.cases_needed(pair.graded, margin, ALPHA / len(p_closed))
        return Gap(pair.gain, sum(map(len, pair.graded)), closed, wider, more, needs_grades)

    return [judged(pair) if pair else None for pair in pairs]


def verdict_of(
    gap: Gap | None, small_usd: float | None, baseline_usd: float | None, *, is_judged: bool = True
) -> Verdict:
    if gap is None:
        return "no baseline"
    if gap.wider or saves_nothing(small_usd, baseline_usd):
        return "stay"
    if not is_judged:
        return "needs a judge"
    return "switch" if gap.closed else "not enough cases"


def saves_nothing(small_usd: float | None, baseline_usd: float | None) -> bool:
    """A baseline with no bill, such as a local model, gives no price to compare with."""
    return small_usd is not None and 0 < (baseline_usd or 0) <= small_usd
