"""A Bayesian probit regression of the scores on the case and the edits.

    P(pass) = Phi(mean + the case's term + the edits' terms + their shown terms)

An edit's *shown term* applies only to the cases that its proposer read, so that an edit which
fixes those alone earns little. The posterior is one Gaussian, updated a rollout at a time.
"""

import math
from collections.abc import Sequence

import numpy as np

from harness_search.search.strategies.racing.evidence import Array, Edits, Observation

MEAN, MEAN_SD, CASE_SD, EDIT_SD, SHOWN_SD = -1.0, 0.75, 1.75, 0.5, 0.5
"""The priors."""
LAPSE = 0.01
"""Bounds what one surprising rollout can do."""


class Probit:
    """The terms are in this order: the mean, the cases, and each edit with its shown term."""

    def __init__(self, cases: int) -> None:
        self._cases, self._first_edit = np.s_[1 : 1 + cases], 1 + cases
        self._edits, self._shown_terms = np.s_[1 + cases :: 2], np.s_[2 + cases :: 2]
        self._means = np.array([MEAN] + [0.0] * cases)
        self._covariance = np.diag([MEAN_SD**2] + [CASE_SD**2] * cases)
        self._shown = np.zeros((0, cases))

    def add_edit(self, shown: Sequence[int]) -> None:
        self._means = np.pad(self._means, (0, 2))
        self._covariance = np.pad(self._covariance, (0, 2))
        self._covariance[-2:, -2:] = np.diag([EDIT_SD**2, SHOWN_SD**2])
        self._shown = np.pad(self._shown, ((0, 1), (0, 0)))
        self._shown[-1, list(shown)] = 1

    def add(self, one: Observation) -> None:
        """A partial score counts as that share of a pass."""
        read = frozenset(edit for edit in one.edits if self._shown[edit, one.case])
        terms = [0, 1 + one.case, *self._terms(one.edits), *(1 + at for at in self._terms(read))]
        column = self._covariance[terms].sum(axis=0)
        scale = math.sqrt(1 + column[terms].sum())
        z = self._means[terms].sum() / scale
        density = math.exp(-z * z / 2) / math.sqrt(math.tau)
        slope = curvature = 0.0
        for sign, weight in ((1, one.score), (-1, 1 - one.score)):
            hazard = density / (math.erfc(-sign * z / math.sqrt(2)) / 2 + LAPSE)
            slope += weight * sign * hazard
            curvature += weight * max(0.0, hazard * (hazard + sign * z))
        self._means += slope / scale * column
        self._covariance -= (curvature / scale**2 * column)[:, None] * column

    def effects(self) -> tuple[Array, Array]:
        """The mean and the variance of each edit's term."""
        return self._means[self._edits], self._covariance.diagonal()[self._edits]

    def chances(self, edits: Edits) -> Array:
        """By case: of a pass under a harness."""
        chances: Array = self._predict([edits])[0][0]
        return chances

    def information(
        self, harnesses: Sequence[Edits], weights: dict[int, float], shift: float
    ) -> Array:
        """By harness and case: the weighted precision that a rollout adds to some edits' terms,
        if the harness is better by `shift` than it is thought to be.
        """
        chances, variances, has, columns = self._predict(harnesses, shift)
        terms = self._terms(frozenset(weights))
        rows = self._covariance[terms]
        covariances = columns[:, terms, None] + rows[:, self._cases]
        covariances += (has[:, None] * rows[:, self._shown_terms]) @ self._shown
        scaled = [weights[one] for one in sorted(weights)] / self._covariance.diagonal()[terms] ** 2
        fisher = 8 / math.pi * chances * (1 - chances) / (1 + variances)
        added: Array = fisher * (scaled @ covariances**2)
        return added

    def _terms(self, edits: Edits) -> list[int]:
        return [self._first_edit + 2 * edit for edit in sorted(edits)]

    def _predict(
        self, harnesses: Sequence[Edits], shift: float = 0
    ) -> tuple[Array, Array, Array, Array]:
        """Covariances between shown terms are left out, as they are small and dear."""
        cases, shown, covariance = self._cases, self._shown_terms, self._covariance
        design = np.zeros((len(harnesses), len(self._means)))
        for row, edits in zip(design, harnesses, strict=True):
            row[[0, *self._terms(edits)]] = 1
        has, columns, diagonal = design[:, self._edits], design @ covariance, covariance.diagonal()
        means = (design @ self._means)[:, None] + self._means[cases] + shift
        means += (has * self._means[shown]) @ self._shown
        variances = np.vecdot(columns, design)[:, None] + 2 * columns[:, cases] + diagonal[cases]
        variances += (has * (diagonal[shown] + 2 * columns[:, shown])) @ self._shown
        variances += 2 * has @ (self._shown * covariance[shown, cases])
        variances = np.maximum(variances, 0)
        chances = (1 + np.tanh(0.85 * means / np.sqrt(1 + variances))) / 2  # near enough to Phi
        return chances, variances, has, columns
