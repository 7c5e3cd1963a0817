"""Switch, stay or measure more: paired tests, corrected across all the pairs of one report."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from harness_search.common import statistics
from harness_search.common.statistics import ALPHA, Comparison, Estimate

type Verdict = Literal[
    "switch", "stay", "needs a judge", "not enough cases", "no baseline", "unfinished"
]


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
    by_kind: Mapping[str, Estimate] = field(default_factory=dict)
    """For logs with both, the difference on "call" and on "text" steps."""
    kind: str | None = None
    """The kind of step that says most against a switch, unless all steps together do."""
    more_conversations: int | None = None
    """For logged steps: `more_cases`, in conversations like those that were tested."""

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


def gaps(
    pairs: Sequence[Comparison],
    margin: float,
    by_kind: Sequence[Mapping[str, Comparison]] | None = None,
) -> list[Gap | None]:
    """`by_kind` has each pair's kinds of step. A gap is closed only if it is closed on each kind
    too, and is wider if it is wider on any."""
    kinds = by_kind or [{}] * len(pairs)
    tests = [_GapTests(one, own, margin) for one, own in zip(pairs, kinds, strict=True) if one]
    p_closed = statistics.holm([one.p_closed for one in tests])
    p_wider = statistics.holm([one.p_wider for one in tests])
    found = (
        one.gap(closed, wider, ALPHA / len(tests))
        for one, closed, wider in zip(tests, p_closed, p_wider, strict=True)
    )
    return [next(found) if pair else None for pair in pairs]


class _GapTests:
    """Of one pair: on all its cases (the key None), and on each kind of step."""

    def __init__(self, pair: Comparison, kinds: Mapping[str, Comparison], margin: float) -> None:
        self._parts: dict[str | None, Comparison] = {None: pair}
        self._parts.update(kinds.items())
        self._margin, p_value = margin, statistics.p_of_non_inferiority
        self._closed = {kind: p_value(one.worst, margin) for kind, one in self._parts.items()}
        self._wider = {kind: 1 - p_value(one.best, margin) for kind, one in self._parts.items()}
        self.p_closed = max(self._closed.values())  # all must hold, which needs no correction
        self.p_wider = min(1.0, len(self._parts) * min(self._wider.values()))

    def gap(self, p_closed: float, p_wider: float, alpha: float) -> Gap:
        """Given its p-values as corrected across pairs."""
        pair, more = self._parts[None], None
        kind = min(self._parts, key=self._wider.__getitem__)
        if p_wider > ALPHA:
            kind = max(self._parts, key=self._closed.__getitem__)
        is_open = min(p_closed, p_wider) > ALPHA
        needs_grades = is_open and pair.worst != pair.best
        if is_open and not needs_grades:
            part = self._parts[kind]
            more = statistics.cases_needed(part.graded, self._margin, alpha)
            more = more and math.ceil(more * _cases(pair) / _cases(part))
        by_kind = {name: one.gain for name, one in self._parts.items() if name and one}
        cases = _cases(pair)
        groups = math.ceil(more * len(pair.graded) / cases) if more and by_kind else None
        return Gap(pair.gain, cases, p_closed, p_wider, more, needs_grades, by_kind, kind, groups)


def _cases(pair: Comparison) -> int:
    return sum(map(len, pair.graded))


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


def both_fail(small: float, baseline: float, margin: float) -> bool:
    """Neither scores more than the margin, so any model would match the baseline."""
    return max(small, baseline) <= margin


def saves_nothing(small_usd: float | None, baseline_usd: float | None) -> bool:
    """A baseline with no bill, such as a local model, gives no price to compare with."""
    return small_usd is not None and 0 < (baseline_usd or 0) <= small_usd
