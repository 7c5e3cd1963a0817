"""Whether the edits that aim at a failure label cure it.

A label shows a cure even where the case goes on to fail in another way. Each case is prone to the
label or not. An edit cures it everywhere, only in the cases that its proposer read, or nowhere.
"""

from collections.abc import Sequence

import numpy as np

from harness_search.search.strategies.racing.evidence import Array, Edits, Evidence

MOST_STRIKE, MOST_STRAY, LEAST_STRAY = 0.72, 0.05, 0.004
"""The chance of the label in a case that is prone to it, and the chance in any case. The less a
case's failures agree on a label, the lower is the first and the higher the second."""
RELIEF = 0.865
"""The share of its strikes that a cure prevents."""
OVERFIT_ODDS = 0.3
"""That an edit which is no cure fixes the cases that were read."""
PRONE_SHARE, PRIOR_CASES = 0.225, 4
"""The share of prone cases is learnt, and its prior counts as so many cases."""


class Cures:
    """Of one label. Each edit is judged with the others at their expected effect."""

    def __init__(self, evidence: Evidence, label: str) -> None:
        self.edits: list[int] = []
        self.cure_chances: Array = np.zeros(0)
        """By edit. The caller sets them, as it knows more than `fit` tells."""
        self._evidence, self._label = evidence, label
        self._strike, self._stray = MOST_STRIKE, MOST_STRAY
        self._overfit: Array = np.zeros(0)
        self._shown = np.zeros((0, len(evidence.cases)), bool)
        self._share, self._prone = PRONE_SHARE, np.full(len(evidence.cases), PRONE_SHARE)

    def add_edit(self, edit: int, shown: Sequence[int]) -> None:
        self.edits.append(edit)
        self.cure_chances = np.append(self.cure_chances, 0.0)
        self._overfit = np.append(self._overfit, 0.0)
        self._shown = np.vstack([self._shown, np.isin(range(len(self._prone)), shown)])

    def fit(self) -> Array:
        """By edit: the log of the Bayes factor for a cure."""
        evidence, cases = self._evidence, len(self._prone)
        agreement = min(max(evidence.label_agreement, 0.1), 1)
        self._strike = MOST_STRIKE * agreement**0.3
        self._stray = LEAST_STRAY + MOST_STRAY * (1 - agreement)
        case, has = evidence.case_column, evidence.has_edit[:, self.edits].T
        by_edit = 1 - has * self._reliefs()[:, case]
        left = by_edit.prod(axis=0)
        others = left / by_edit
        hypotheses = others, others * (1 - has * RELIEF), others * ~(has & self._shown[:, case])
        chances = self._stray + self._strike * np.vstack([left, *hypotheses])
        struck = evidence.mode_column == self._label
        fits = np.log(np.where(struck, chances / self._stray, (1 - chances) / (1 - self._stray)))
        cells = np.arange(len(fits))[:, None] * cases + case
        log_odds = np.bincount(cells.ravel(), fits.ravel(), len(fits) * cases).reshape(-1, cases)
        log_odds += np.log(self._share / (1 - self._share))
        self._prone = (1 + np.tanh(log_odds[0] / 2)) / 2
        seen = self._prone[np.bincount(case, minlength=cases) > 0]
        self._share = (seen.sum() + PRIOR_CASES * PRONE_SHARE) / (len(seen) + PRIOR_CASES)
        idle, cures, overfits = np.logaddexp(0, log_odds[1:]).sum(axis=1).reshape(3, -1)
        no_cure = np.logaddexp(idle, overfits + np.log(OVERFIT_ODDS))
        self._overfit = 1 - np.exp(idle - no_cure)
        factors: Array = cures - no_cure + np.log(1 + OVERFIT_ODDS)
        return factors

    def strikes(self, edits: Edits) -> Array:
        """By case: the chance of the label under a harness."""
        has = [edit in edits for edit in self.edits]
        chances: Array = self._strike * self._prone * (1 - self._reliefs()[has]).prod(axis=0)
        return chances

    def information(self, harnesses: Sequence[Edits], edit: int) -> Array:
        """By harness and case: about the chi-square between an edit's being a cure and not."""
        at, kept = self.edits.index(edit), 1 - self._reliefs()
        has = np.array([[one in edits for one in self.edits] for edits in harnesses])
        without = self._strike * self._prone * np.exp(has @ np.log(kept)) / kept[at]
        chances = self._stray + without * (1 - RELIEF * self.cure_chances[at])
        gaps = has[:, at, None] * without * RELIEF * (1 - self._shown[at] * self._overfit[at])
        information: Array = gaps**2 / (chances * (1 - chances))
        return information

    def _reliefs(self) -> Array:
        """By edit and case: the share of the strikes that it is expected to prevent."""
        cures = self.cure_chances[:, None]
        reliefs: Array = RELIEF * (cures + (1 - cures) * self._overfit[:, None] * self._shown)
        return reliefs
