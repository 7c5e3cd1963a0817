"""What each edit is thought to do. Effects are in a probit's units: 0.1 is 3 or 4 points."""

from collections.abc import Sequence

import numpy as np

from harness_search.search.strategies.racing.cures import Cures
from harness_search.search.strategies.racing.evidence import Array, Edits, Evidence
from harness_search.search.strategies.racing.probit import EDIT_SD, Probit

# A kind of edit: its share of all edits, and the mean of its effect.
SHARES, MEANS = np.array(
    [
        [0.37, 1.35],  # cures the label that it aims at
        [0.03, 1.35],  # helps in another way
        [0.60, -0.77],  # does nothing, or harms
    ]
).T
PRIOR_EDITS = 40
"""The shares are learnt from the search, and their prior counts as this many edits."""
LABEL_WEIGHT = 6.5
"""What a label's evidence counts for beside a score's, in choosing rollouts."""
HARDER = 0.35
"""Without labels a cure shows only as a pass, so cases this much harder tell the most."""


class Effects:
    """Joins the regression of the scores with the evidence of the labels."""

    def __init__(self, evidence: Evidence) -> None:
        self.means: Array = np.zeros(0)
        self.variances: Array = np.zeros(0)
        self.cure_covariances: Array = np.zeros(0)
        """By edit: of its effect with its being a cure. It is 0 for one that aims at no label."""
        self.targets: list[str | None] = []
        self.prior_scale = 1.0
        """A factor on the kinds' means. A large one decides quickly, and is wrong more often."""
        self.scores = Probit(len(evidence.cases))
        self._evidence = evidence
        self._cures: dict[str, Cures] = {}
        self._label_fits: Array = np.zeros((0, len(SHARES)))
        self._kind_counts: Array = np.zeros(len(SHARES))

    def add_edit(self, edit: int, target: str | None, shown: Sequence[int]) -> None:
        self.targets.append(target)
        self._label_fits = np.pad(self._label_fits, ((0, 1), (0, 0)))
        self.scores.add_edit(shown)
        if target is not None:
            self.cures(target).add_edit(edit, shown)

    def update(self, tested: Sequence[int]) -> None:
        """Of the labels, only those that the `tested` edits aim at are fitted again."""
        labels = {self.targets[edit] for edit in tested}
        refitted = [cures for label, cures in self._cures.items() if label in labels]
        for cures in refitted:
            self._label_fits[cures.edits, 0] = cures.fit()
        # The regression's prior is centred on 0. Each kind moves that centre to its own mean.
        centred, variances = (one[:, None] for one in self.scores.effects())
        unknown = variances / EDIT_SD**2
        centres = self.prior_scale * MEANS
        fits = centres * (centred - centres * (1 - unknown) / 2) / EDIT_SD**2
        fits += self._label_fits + np.log(PRIOR_EDITS * SHARES + self._kind_counts)
        kinds = np.exp(fits - fits.max(axis=1, keepdims=True))
        kinds /= kinds.sum(axis=1, keepdims=True)
        self._kind_counts = kinds.sum(axis=0)
        means = centred + centres * unknown
        self.means = np.vecdot(kinds, means)
        deviations = means - self.means[:, None]
        self.variances = np.vecdot(kinds, variances + deviations**2)
        is_aimed = [target is not None for target in self.targets]
        self.cure_covariances = kinds[:, 0] * deviations[:, 0] * is_aimed
        for cures in refitted:
            cures.cure_chances = kinds[cures.edits, 0]

    def information(self, harnesses: Sequence[Edits], weights: dict[int, float]) -> Array:
        """By harness and case: the variance that a rollout takes from some edits, weighted."""
        of_scores = {edit: weight * self.variances[edit] ** 2 for edit, weight in weights.items()}
        shift = HARDER * all(self.targets[edit] is None for edit in weights)
        total = self.scores.information(harnesses, of_scores, shift)
        for edit, weight in weights.items():
            if (label := self.targets[edit]) is not None:
                share = LABEL_WEIGHT * weight * self.cure_covariances[edit] ** 2
                total += share * self.cures(label).information(harnesses, edit)
        return total

    def cures(self, label: str) -> Cures:
        if label not in self._cures:
            self._cures[label] = Cures(self._evidence, label)
        return self._cures[label]
