"""The paper's search: gepa's loop, with its Pareto sampler and without merging."""

import random
from collections.abc import Iterator, Sequence
from itertools import batched, count
from math import fsum

from harness_search.harness.edit import Candidate
from harness_search.search.strategies.protocol import Proposal, Propose, Result, Steps, Try

MINIBATCH = 3


class Pareto:
    """Keeps an edit that beats its parent on the train cases that the proposer was shown.

    As in the paper, a harness runs a case once. `redraw` runs it anew in every iteration, as
    gepa's engine does by default.
    """

    def __init__(
        self,
        train: Sequence[str],
        val: Sequence[str],
        seed: int,
        *,
        keep_ties: bool = False,
        patience: float = 25,
        redraw: bool = False,
    ) -> None:
        self.best: Candidate = ()
        self.best_score: float | None = None
        self._train, self._val = list(train), list(val)
        self._rng = random.Random(seed)
        self._keep_ties, self._patience, self._redraw = keep_ties, patience, redraw
        self._scores: dict[Candidate, Sequence[Result]] = {}  # per validation case
        self._exhausted: set[Candidate] = set()
        self._verdicts: dict[int, str] = {}

    def steps(self) -> Steps[str]:
        yield from self._validate(())
        minibatches, iterations, stalled = self._minibatches(), count(), 0
        while not all(result.score == 1 for result in self._scores[self.best]):
            before = self.best
            if stalled >= self._patience:
                return f"no improvement in {stalled} iterations"
            parent = self._sample_parent()
            if parent is None:
                return "the proposer has no more edits"
            trial = next(iterations) if self._redraw else 0
            yield from self._mutate(parent, next(minibatches), trial)
            stalled = stalled + 1 if self.best == before else 0
        return "validation is perfect"

    def _mutate(self, parent: Candidate, cases: Sequence[str], trial: int) -> Steps[None]:
        shown = tuple(Try(parent, case, trial) for case in cases)
        earlier = yield shown
        shown = tuple(ask for ask, result in zip(shown, earlier, strict=True) if result.is_graded)
        if sum(result.score == 1 for result in earlier) == len(shown):
            return
        proposal: Proposal
        [proposal] = yield [Propose(parent, shown, verdicts=tuple(self._verdicts.items()))]
        if proposal.exhausted:
            self._exhausted.add(parent)
        if proposal.edit is None:
            return
        child = (*parent, proposal.edit)
        before, after, count = _paired(earlier, (yield [Try(child, case, trial) for case in cases]))
        verdict = f"rejected: {before:g} to {after:g} on {count} train cases"
        if after > before or (self._keep_ties and count and after == before):
            verdict = f"kept: validation accuracy {(yield from self._validate(child)):.0%}"
        self._verdicts[proposal.edit] = verdict

    def _validate(self, candidate: Candidate) -> Steps[float]:
        results = yield [Try(candidate, case) for case in self._val]
        self._scores[candidate] = results
        accuracy = _mean(results)
        before, after, _ = _paired(self._scores[self.best], results)
        if self.best_score is None or after > before:
            self.best, self.best_score = candidate, accuracy
        return accuracy

    def _sample_parent(self) -> Candidate | None:
        from gepa import gepa_utils

        candidates, rows = list(self._scores), list(self._scores.values())
        means = list(map(_mean, rows))
        fronts = {}
        for case, column in enumerate(zip(*rows, strict=True)):
            top = max(result.score for result in column)
            fronts[case] = {index for index, result in enumerate(column) if result.score == top}
        spent = {index for index, known in enumerate(candidates) if known in self._exhausted}
        if spent and spent.issuperset(gepa_utils.find_dominator_programs(fronts, means)):
            return None
        while True:
            index: int = gepa_utils.select_program_candidate_from_pareto_front(
                fronts, means, self._rng
            )
            if index not in spent:
                return candidates[index]

    def _minibatches(self) -> Iterator[Sequence[str]]:
        """Reshuffled each epoch; the last is filled up with cases from the epoch's start."""
        size = min(MINIBATCH, len(self._train))
        while True:
            order = self._rng.sample(self._train, len(self._train))
            yield from batched(order + order[: -len(order) % size], size)


def _mean(results: Sequence[Result]) -> float:
    scores = [result.score for result in results if result.is_graded]
    return fsum(scores) / max(len(scores), 1)


def _paired(before: Sequence[Result], after: Sequence[Result]) -> tuple[float, float, int]:
    """Each side's total on the cases that have a grade on both, and how many those are."""
    pairs = [(b, a) for b, a in zip(before, after, strict=True) if b.is_graded and a.is_graded]
    return fsum(b.score for b, _ in pairs), fsum(a.score for _, a in pairs), len(pairs)
