"""Every rollout of a search, counted by harness, case and outcome."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from harness_search.harness.edit import Candidate
from harness_search.search.strategies.protocol import Result, Try

type Array = NDArray[np.float64]
type Mask = NDArray[np.bool_]

MAX_OUTCOMES = 32
SCORE_LEVELS = 10
REPEATS_TO_TRUST = 5
DIGITS = 9
"""Rankings are rounded, so that the last bits of a sum break no tie and a replay is exact."""


@dataclass(frozen=True, slots=True)
class Outcome:
    """A failure's mode and its rounded score, or a pass."""

    mode: str | None
    score: float


PASS = Outcome(None, 1.0)


class Evidence:
    """Cases are known by their index in `cases`, where the train cases come first."""

    def __init__(self, train: Sequence[str], val: Sequence[str], *, greedy: bool = False) -> None:
        self.cases = [*train, *val]
        self.is_train = np.arange(len(self.cases)) < len(train)
        self.outcomes = [PASS]
        self.results: dict[Try, Result] = {}
        self.train_failures: dict[Try, Result] = {}
        self.repeats = 0
        self._repeats_to_trust = 0 if greedy else REPEATS_TO_TRUST
        self._seen = np.zeros((len(self.cases), MAX_OUTCOMES))
        self._changed_repeats = 0
        self.index = {case: index for index, case in enumerate(self.cases)}
        self._counts: dict[Candidate, Array] = {}
        self._costs: dict[Candidate, dict[str, float]] = {}
        self._examples: dict[int, Mask] = {}
        self._ungraded: dict[Candidate, Mask] = {}
        self._cases_by_mode: dict[str | None, set[str]] = {}

    def add(self, request: Try, result: Result) -> None:
        if not result.is_graded:
            mask = self._ungraded.setdefault(request.candidate, np.zeros(len(self.cases), bool))
            mask[self.index[request.case]] = True
            return
        case, outcome = self.index[request.case], self._classify(result)
        self.results[request] = result
        self._costs.setdefault(request.candidate, {})[request.case] = result.cost
        if outcome:
            self._cases_by_mode.setdefault(self.outcomes[outcome].mode, set()).add(request.case)
            if self.is_train[case]:
                self.train_failures[request] = result
        if request.candidate not in self._counts:
            self._counts[request.candidate] = np.zeros((len(self.cases), MAX_OUTCOMES))
        row = self._counts[request.candidate][case]
        if request.trial:
            self.repeats += 1
            self._changed_repeats += not row[outcome]
        row[outcome] += 1
        self._seen[case, outcome] += 1

    def add_examples(self, edit: int, cases: frozenset[str]) -> None:
        if cases:
            self._examples[edit] = np.array([case in cases for case in self.cases])

    def counts(self, candidate: Candidate) -> Array:
        """By case and outcome."""
        if candidate not in self._counts:
            return np.zeros((len(self.cases), len(self.outcomes)))
        return self._counts[candidate][:, : len(self.outcomes)]

    def informative(self, candidate: Candidate) -> Mask:
        """The cases that are not among the harness's own examples."""
        informative = np.ones(len(self.cases), dtype=bool)
        for edit in self._examples.keys() & candidate:
            informative &= ~self._examples[edit]
        return informative

    def has_run(self, candidate: Candidate) -> Mask:
        return np.asarray(self.counts(candidate).any(axis=1))

    def runnable(self, candidate: Candidate) -> Mask:
        """The cases on which one more rollout could tell something new."""
        informative = self.informative(candidate) & self.gradable(candidate)
        return informative & ~self.has_run(candidate) if self.deterministic else informative

    def gradable(self, candidate: Candidate) -> Mask:
        """The cases on which the grader has not failed under this harness."""
        return ~self._ungraded.get(candidate, np.zeros(len(self.cases), bool))

    def next_try(self, candidate: Candidate, case: int) -> Try:
        return Try(candidate, self.cases[case], int(self.counts(candidate)[case].sum()))

    def streaks(self) -> Array:
        """By case: by how much its commonest outcome leads all others, counted in harnesses."""
        seen = np.sum(
            [
                (counts > 0) * self.informative(candidate)[:, None]
                for candidate, counts in self._counts.items()
            ],
            axis=0,
        )
        streaks: Array = np.maximum(2 * seen.max(axis=1) - seen.sum(axis=1) - 1, 0)
        return streaks

    def spread(self) -> Array:
        """How common each outcome is, with every case that has run counting once."""
        spread: Array = (self._seen / self._seen.sum(axis=1, keepdims=True).clip(1)).sum(axis=0)
        return spread

    def failed_with(self, mode: str | None) -> list[Try]:
        """The train rollouts that failed with this mode, or with any if it is None."""
        return [ask for ask, result in self.train_failures.items() if mode in (None, result.mode)]

    def cases_with(self, mode: str | None) -> int:
        return len(self._cases_by_mode.get(mode, ()))

    @property
    def _mostly_agree(self) -> bool:
        return self._changed_repeats <= self.repeats / 20

    @property
    def deterministic(self) -> bool:
        return self._mostly_agree and self.repeats >= self._repeats_to_trust

    @property
    def wants_repeat(self) -> bool:
        """Repeats that agree are wasted, but a few must be paid for to find that out."""
        return (
            self._mostly_agree and self.repeats < self._repeats_to_trust + len(self.results) // 50
        )

    def lead(self, old: Candidate, new: Candidate) -> float:
        """By how much `new` has outscored `old`, summed over the cases that both have run."""
        shared = self.has_run(old) & self.has_run(new) & self.informative(old + new)
        scores = np.array([outcome.score for outcome in self.outcomes])
        before, after = (self.counts(side)[shared] for side in (old, new))
        gains = after @ scores / after.sum(axis=1) - before @ scores / before.sum(axis=1)
        return round(float(gains.sum()), DIGITS)

    def saving(self, old: Candidate, new: Candidate) -> float:
        """The share of the cost that `new` saves (-1 to 1), on shared cases if there are any."""
        before, after = self._costs.get(old, {}), self._costs.get(new, {})
        shared = [case for case in before if case in after]
        if not before or not after:
            return 0.0
        was, now = (fmean(costs[case] for case in shared or costs) for costs in (before, after))
        return (was - now) / max(was, now) if was != now else 0.0

    def in_rollouts(self, cost: float) -> float:
        mean = fmean(result.cost for result in self.results.values())
        return cost / mean if mean else 100.0 * (cost > 0)  # beside free rollouts, any is dear

    def _classify(self, result: Result) -> int:
        if result.score >= 1:
            return 0
        level = min(round(result.score * SCORE_LEVELS), SCORE_LEVELS - 0.5)
        outcome = Outcome(result.mode, level / SCORE_LEVELS)
        # Modes can be endless. The last places go to scores alone, so that every score has one.
        if outcome not in self.outcomes and len(self.outcomes) >= MAX_OUTCOMES - SCORE_LEVELS - 1:
            outcome = Outcome(None, outcome.score)
        if outcome not in self.outcomes:
            self.outcomes.append(outcome)
        return self.outcomes.index(outcome)
