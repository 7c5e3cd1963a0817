"""Every rollout of a search, as it was observed."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from harness_search.harness.edit import Candidate
from harness_search.search.strategies.protocol import Result, Try

type Array = NDArray[np.floating]
type Mask = NDArray[np.bool_]
type Edits = frozenset[int]

MAX_CASES = 200
"""Of each split. A larger one is sampled: no search can afford to run it all."""
REPEATS_TO_TRUST = 4
MOST_UNGRADED = 6


@dataclass(frozen=True, slots=True)
class Observation:
    """A graded rollout."""

    request: Try
    case: int
    edits: Edits
    score: float
    mode: str | None
    cost: float


class Evidence:
    """A case is known by its index in `cases`, and an edit by its index in `edit_numbers`."""

    def __init__(self, train: Sequence[str], val: Sequence[str], seed: int, greedy: bool) -> None:
        rng = random.Random(seed)
        train, val = (rng.sample(split, min(len(split), MAX_CASES)) for split in (train, val))
        self.cases = [*train, *val]
        self._index = {case: at for at, case in enumerate(self.cases)}
        self.is_train = np.arange(len(self.cases)) < len(train)
        self.edit_numbers: list[int] = []
        self.observations: list[Observation] = []
        self.by_case: list[list[Observation]] = [[] for _ in self.cases]
        self.by_harness: defaultdict[Edits, list[Observation]] = defaultdict(list)
        self.label_agreement = 0.5
        """Cohen's kappa between the labels of a case's failures, when it was last worked out."""
        # The observations again, as arrays.
        self.case_column = np.zeros(0, int)
        self.mode_column = np.zeros(0, object)
        self.has_edit: Mask = np.zeros((0, 0), bool)
        self._asked: defaultdict[Edits, Counter[int]] = defaultdict(Counter)
        self._ungraded: defaultdict[Edits, list[int]] = defaultdict(list)
        self._graded_edits: set[int] = set()
        self._ungraded_by_edit = Counter[int]()
        self._examples: dict[int, list[int]] = {}
        self._edit_index: dict[int, int] = {}
        self._repeats = self._changed_repeats = 0
        self._repeats_to_trust = 0 if greedy else REPEATS_TO_TRUST

    def add_edit(self, number: int, examples: frozenset[str]) -> int:
        edit = self._edit_index[number] = len(self.edit_numbers)
        self.edit_numbers.append(number)
        self.has_edit = np.pad(self.has_edit, ((0, 0), (0, 1)))
        if cases := [self._index[case] for case in examples if case in self._index]:
            self._examples[edit] = cases
        return edit

    def add(self, request: Try, result: Result) -> Observation | None:
        case = self._index[request.case]
        edits = frozenset(self._edit_index[number] for number in request.candidate)
        self._asked[edits][case] += 1
        if not result.is_graded:
            self._ungraded[edits].append(case)
            if len(suspects := edits - self._graded_edits) == 1:
                self._ungraded_by_edit.update(suspects)
            return None
        self._graded_edits |= edits
        mode = result.mode or ("" if result.score < 1 else None)  # "": a failure with no label
        new = Observation(request, case, edits, result.score, mode, result.cost)
        if first := next((old for old in self.by_case[case] if old.edits == edits), None):
            self._repeats += 1
            self._changed_repeats += (first.score, first.mode) != (new.score, new.mode)
        for observations in (self.observations, self.by_case[case], self.by_harness[edits]):
            observations.append(new)
        self.case_column = np.concatenate([self.case_column, [case]])
        self.mode_column = np.concatenate([self.mode_column, np.array([new.mode], object)])
        self.has_edit = np.concatenate([self.has_edit, np.zeros((1, len(self.edit_numbers)), bool)])
        self.has_edit[-1, list(edits)] = True
        return new

    def ungradable_edits(self) -> list[int]:
        """Those under which no rollout gets a grade."""
        often = {edit for edit, count in self._ungraded_by_edit.items() if count >= MOST_UNGRADED}
        return sorted(often - self._graded_edits)

    def candidate(self, edits: Edits) -> Candidate:
        return tuple(self.edit_numbers[edit] for edit in sorted(edits))

    def request(self, edits: Edits, case: int) -> Try:
        """The next trial of a case under a harness."""
        return Try(self.candidate(edits), self.cases[case], self._asked[edits][case])

    def requests(self, edits: Edits, worth: Array, count: int, times: int = 1) -> list[Try]:
        """For the cases that are worth the most, of those that `can_run`."""
        worth = worth * self.can_run(edits, times)
        cases = np.argsort(-worth, kind="stable")[:count].tolist()
        return [self.request(edits, case) for case in cases if worth[case] > 0]

    def scores(self, edits: Edits) -> dict[int, float]:
        """The harness's mean score on each case that it has run."""
        scores = defaultdict(list)
        for one in self.by_harness[edits]:
            scores[one.case].append(one.score)
        return {case: fmean(values) for case, values in scores.items()}

    def can_run(self, edits: Edits, times: float = 1) -> Mask:
        """The cases that are not a harness's examples, and have run under it fewer `times`."""
        fit = np.ones(len(self.cases), bool)
        for edit in edits & self._examples.keys():
            fit[self._examples[edit]] = False
        if asked := self._asked.get(edits):
            fit[self._ungraded[edits]] = False
            fit[[case for case, count in asked.items() if count >= times]] = False
        return fit

    @property
    def is_deterministic(self) -> bool:
        return self._repeats >= self._repeats_to_trust and self._repeats_agree

    @property
    def wants_repeat(self) -> bool:
        """Repeats that agree are wasted, but a few must be paid for to find that out."""
        wanted = self._repeats_to_trust + len(self.observations) // 100
        return self._repeats_agree and self._repeats < wanted

    @property
    def _repeats_agree(self) -> bool:
        return self._changed_repeats <= self._repeats / 20

    def added_costs(self) -> Array:
        """By edit: about the log of the factor on a rollout's cost, by ridge regression."""
        count, costs = len(self.edit_numbers), np.array([one.cost for one in self.observations])
        if not np.ptp(costs):
            return np.zeros(count)
        cases = self.case_column
        table = np.column_stack([self.has_edit, np.log(costs + costs.mean() / 100)])
        sums = np.zeros((len(self.cases), count + 1))
        np.add.at(sums, cases, table)
        table -= sums[cases] / np.bincount(cases)[cases, None]
        products = table.T @ table
        return np.linalg.solve(products[:-1, :-1] + np.eye(count) / 2, products[:-1, -1])

    def in_rollouts(self, cost: float) -> float:
        mean = fmean(one.cost for one in self.observations)
        return cost / mean if mean else 100.0 * (cost > 0)  # beside free rollouts, any is dear
