"""Switch, stay or measure more: paired tests, corrected across all the pairs of one report."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from harness_search.core import statistics
from harness_search.core.statistics import ALPHA, Estimate, Units

type Verdict = Literal["switch", "stay", "not enough cases", "no baseline", "unfinished"]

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

    @property
    def closed(self) -> bool:
        return self.p_closed <= ALPHA

    @property
    def wider(self) -> bool:
        return self.p_wider <= ALPHA


def gains(differences: Sequence[Units]) -> list[Gain | None]:
    """One for each pair; None for a pair with no differences, which makes no claim."""
    adjusted = iter(statistics.holm([statistics.p_of_gain(one) for one in differences if one]))

    def judged(units: Units) -> Gain:
        estimate, p_value = statistics.gain(units), next(adjusted)
        return Gain(estimate, p_value, statistics.is_improved(estimate, p_value))

    return [judged(units) if units else None for units in differences]


def gaps(differences: Sequence[Units], margin: float) -> list[Gap | None]:
    raw = [statistics.p_of_non_inferiority(units, margin) for units in differences if units]
    adjusted = zip(statistics.holm(raw), statistics.holm([1 - p for p in raw]), strict=True)

    def judged(units: Units) -> Gap:
        closed, wider = next(adjusted)
        settled = min(closed, wider) <= ALPHA
        more = None if settled else statistics.cases_needed(units, margin, ALPHA / len(raw))
        return Gap(statistics.gain(units), sum(map(len, units)), closed, wider, more)

    return [judged(units) if units else None for units in differences]


def verdict_of(gap: Gap | None, small_usd: float | None, baseline_usd: float | None) -> Verdict:
    if gap is None:
        return "no baseline"
    if gap.wider or saves_nothing(small_usd, baseline_usd):
        return "stay"
    return "switch" if gap.closed else "not enough cases"


def saves_nothing(small_usd: float | None, baseline_usd: float | None) -> bool:
    """A baseline with no bill, such as a local model, gives no price to compare with."""
    return small_usd is not None and 0 < (baseline_usd or 0) <= small_usd
