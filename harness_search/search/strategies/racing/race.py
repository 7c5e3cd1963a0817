"""Chooses the harness to build on, and the rollouts that could most change that choice."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from harness_search.search.strategies.protocol import Proposal, Result, Try
from harness_search.search.strategies.racing.effects import LABEL_WEIGHT, Effects
from harness_search.search.strategies.racing.evidence import (
    Array,
    Edits,
    Evidence,
    Mask,
    Observation,
)

MARGIN, MOST_MARGINS = 0.033, 8
"""An edit must gain this for each edit of the harness, up to so many: edits clash."""
COST_WEIGHT = 0.06
"""And this much for each e-fold of a rollout's cost."""
TIE, RECENT = 0.25, 6
"""With deterministic outcomes the latest edits may seem to lose this, as others may need them."""
SEEN_GAIN = 0.5
"""The least gain of an edit that has fixed an unread case and broken none, with no noise."""
AT_ONCE, SUBSETS, FLIP = 3, 8, 0.27
"""For a narrow batch: the edits under test, the harnesses drawn, and the chance of a change."""
LEAST_SHARE = 1 / 8
"""An edit is tested only if it has this much to tell, beside the one that has the most."""
REPEAT_WORTH = 0.3
"""Of a rollout that has run before, where outcomes vary."""
FINAL_PRIOR_SCALE = 0.4
FADING = 0.32
"""An edit's effect differs from case to case, so each test of a case makes the next worth less."""


class Race:
    """The *head* holds the edits that are expected to gain, and those that others may need."""

    def __init__(self, evidence: Evidence, rng: np.random.Generator, width: int) -> None:
        self.effects = Effects(evidence)
        self.head: Edits = frozenset()
        self.gains: Array = np.zeros(0)
        """By edit: what it is expected to gain, beyond what it must."""
        self.keeps_ties = self._is_ending = False
        self.shown: list[list[int]] = []
        """By edit, the cases that its proposer read."""
        self.fixed: defaultdict[int, set[int]] = defaultdict(set)
        self.broken: defaultdict[int, set[int]] = defaultdict(set)
        """By edit, the cases whose score rose or fell when it was added."""
        self.must_gain: set[int] = set()
        self._evidence, self._rng, self._width = evidence, rng, width
        self._tested: list[int] = []
        self._first_tie = 0
        self._tests = np.zeros(len(evidence.cases))
        self._added_costs: Array = np.zeros(0)

    def add_edit(self, proposal: Proposal, target: str | None, shown: Sequence[int]) -> None:
        assert proposal.edit is not None
        edit = self._evidence.add_edit(proposal.edit, proposal.examples)
        self.effects.add_edit(edit, target, shown)
        self.shown.append(list(shown))
        self._tested.append(edit)
        if proposal.must_gain:
            self.must_gain.add(edit)
        self._weigh_costs()

    def add_results(self, tries: Sequence[Try], results: Sequence[Result]) -> None:
        for request, result in zip(tries, results, strict=True):
            if new := self._evidence.add(request, result):
                self.effects.scores.add(new)
                self._compare(new)
        self._judge()

    def begin_ending(self) -> None:
        """No more edits will come: none is kept for their sake, or decided in haste."""
        self._is_ending, self.effects.prior_scale = True, FINAL_PRIOR_SCALE
        self._weigh_costs()

    def drop_ties(self) -> range:
        """Build on none of the edits that have tied so far. Returns them."""
        ties, self._first_tie = self._ties(), len(self.shown)
        self._judge()
        return ties

    def _weigh_costs(self) -> None:
        self._added_costs = self._evidence.added_costs()
        self._judge()

    def _judge(self) -> None:
        if not self.shown:
            return
        self.effects.update(self._tested)
        margin = MARGIN * (1 if self._is_ending else min(0.6 + len(self.head), MOST_MARGINS))
        gains = self.effects.means - margin - COST_WEIGHT * self._added_costs
        harmless = self._harmless_fixes()
        proven = [edit for edit in harmless if self.unread_fixes(edit)]
        gains[proven] = np.maximum(gains[proven], SEEN_GAIN)
        idle = [edit for edit in self.must_gain if len(self.fixed[edit]) <= len(self.broken[edit])]
        gains[idle] = np.minimum(gains[idle], -1e-6)  # so that a harness without them ranks higher
        ungradable = self._evidence.ungradable_edits()
        gains[ungradable] = -math.inf
        ties = [edit for edit in self._ties() if not self.broken[edit] or gains[edit] > -TIE]
        built_on = {*np.flatnonzero(gains > 0).tolist(), *harmless, *ties}
        self.gains, self.head = gains, frozenset(built_on - {*idle, *ungradable})

    def _harmless_fixes(self) -> list[int]:
        """The edits that have fixed a case and broken none, if that cannot be chance."""
        if not self._evidence.is_deterministic:
            return []
        return [edit for edit, cases in self.fixed.items() if cases and not self.broken[edit]]

    def _ties(self) -> range:
        """The edits that stay in the head on a tie, as later ones may need them."""
        evidence, count = self._evidence, len(self.shown)
        if self.all_scores_tie():
            return range(self._first_tie, count)
        builds_on_ties = self.keeps_ties and not self._is_ending and evidence.is_deterministic
        return range(max(0, count - RECENT) if builds_on_ties else count, count)

    def all_scores_tie(self) -> bool:
        observations = self._evidence.observations
        return all(one.score == observations[0].score for one in observations)

    def unread_fixes(self, edit: int) -> set[int]:
        """The cases that it fixed and that its proposer did not read."""
        return self.fixed[edit] - set(self.shown[edit])

    def was_read(self, edits: Edits) -> Mask:
        """By case: whether the proposer of one of these edits read it."""
        read = [case for edit in edits for case in self.shown[edit]]
        return np.isin(range(len(self._evidence.cases)), read)

    def clear_gains(self) -> Edits:
        """The edits that surely raise the score."""
        means, variances = self.effects.scores.effects()
        return frozenset(np.flatnonzero(means > 2.5 * np.sqrt(variances)).tolist())

    def experiments(self, count: int, least_worth: float) -> list[Try]:
        """Rollouts that each vary the doubtful edits, if they are worth so much on average.

        A rollout's worth is in proportion to the gain that is expected from what it tells.
        """
        evidence, variances = self._evidence, self.effects.variances
        if not self.shown:
            return []
        # How likely each edit is to lie on the line between in and out.
        doubts = np.exp(-(self.gains**2) / variances / 2) / np.sqrt(variances)
        to_tell = doubts * (variances**2 + LABEL_WEIGHT * self.effects.cure_covariances**2)
        order = np.argsort(-to_tell, kind="stable")[: AT_ONCE + self._width // 4]
        tested: list[int] = order[to_tell[order] > LEAST_SHARE * to_tell.max()].tolist()
        if not tested:
            return []
        flips = self._rng.random((SUBSETS + self._width // 2, len(tested))) < FLIP
        flips[0], flips[1] = False, np.arange(len(tested)) == 0
        changes = dict.fromkeys(tuple(np.compress(row, tested).tolist()) for row in flips)
        harnesses = [self.head.symmetric_difference(change) for change in changes]
        worth = self.effects.information(harnesses, {edit: doubts[edit] for edit in tested})
        worth *= [evidence.can_run(edits, math.inf) for edits in harnesses]
        is_repeat = ~np.array([evidence.can_run(edits) for edits in harnesses])
        worth[is_repeat] *= 0 if evidence.is_deterministic else REPEAT_WORTH
        worth /= 1 + FADING * self._tests
        best = worth.max(axis=0)
        cases = np.argsort(-best, kind="stable")[:count]
        if best[cases[:3]].mean() <= least_worth:
            return []
        cases = cases[best[cases] > least_worth / 2]
        # Rollouts of one batch cannot learn from one another, so a wide one varies its harnesses.
        if len(cases) > 3:
            worth *= self._rng.random(worth.shape)
        chosen = worth.argmax(axis=0)
        self._tested = tested
        self._tests[cases] += 1
        return [evidence.request(harnesses[chosen[case]], case) for case in cases.tolist()]

    def _compare(self, new: Observation) -> None:
        """Credit or blame an edit, if the nearest harness within or around it scored otherwise."""
        others = [
            old
            for old in self._evidence.by_case[new.case]
            if old.edits < new.edits or old.edits > new.edits
        ]
        if not others:
            return
        nearest = min(reversed(others), key=lambda old: abs(len(old.edits) - len(new.edits)))
        fewer, more = sorted((nearest, new), key=lambda one: len(one.edits))
        added, means = sorted(more.edits - fewer.edits), self.effects.means
        if more.score > fewer.score:
            edit = max(added, key=lambda edit: (new.case in self.shown[edit], means[edit]))
            if len(added) == 1 or edit not in self.must_gain:
                self.fixed[edit].add(new.case)
        elif more.score < fewer.score:
            self.broken[min(added, key=means.__getitem__)].add(new.case)
