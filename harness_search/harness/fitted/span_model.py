"""A semi-Markov conditional random field: it scores whole spans, each for each of a tool's slots.

A span's score adds up what its first word, its last word and each of its words say for the slot.
Slots that are alike share their weights, which matters with a few dozen calls of each tool.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy import optimize, sparse

from harness_search.harness.fitted.words import Span

type Array = NDArray[np.float32]

FIRST, LAST, INSIDE = range(3)
BIAS, IMPOSSIBLE = -2.0, -1e4
MARGIN = 3.0
"""By which a right span has to win in training. Without it, values that are new are missed."""
ITERATIONS = 30


@dataclass(frozen=True)
class Rows:
    """The features of some passages, with one row for each word."""

    spelling: sparse.csr_matrix
    meaning: Array
    ages: NDArray[np.int_]
    """By passage and word: its message's age, or -1 past the end."""


@dataclass(frozen=True)
class Tagged:
    """The solved calls of one tool."""

    rows: Rows
    slots: Sequence[int]
    spans: Sequence[Mapping[int, Span]]
    """For each passage, by the slot's place in `slots`."""


class SpanModel:
    def __init__(
        self, tools: Sequence[Tagged], likeness: Array, longest: int, penalty: float
    ) -> None:
        """`likeness` is the covariance of the slots' weights, and `longest` a span's most words."""
        self._mixing, self._longest = np.linalg.cholesky(likeness).astype(np.float32), longest
        rows = tools[0].rows
        shape = rows.spelling.shape[1] + rows.meaning.shape[1], 3, len(likeness)

        def loss(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
            self._set_weights(flat.reshape(shape))
            total, slopes = penalty * float(flat @ flat) / 2, np.zeros(shape[::-1], np.float32)
            for tool in tools:
                own, slope = self._loss(tool)
                total, slopes[tool.slots] = total + own, slope.T
            unmixed = self._mixing.T @ slopes.reshape(len(likeness), -1)
            return total, unmixed.reshape(shape[::-1]).T.ravel() + penalty * flat

        options = {"maxiter": ITERATIONS, "maxcor": 5}
        start = np.zeros(np.prod(shape))
        best = optimize.minimize(loss, start, jac=True, method="L-BFGS-B", options=options)
        self._set_weights(best.x.reshape(shape))

    def _set_weights(self, unmixed: NDArray[np.float64]) -> None:
        mixed = unmixed.reshape(-1, len(self._mixing)).astype(np.float32) @ self._mixing.T
        self._weights = mixed.reshape(unmixed.shape)

    def scores(self, rows: Rows, slots: Sequence[int]) -> Array:
        """By passage, first word, length less one, and slot. Leaving words out scores 0."""
        weights = self._weights[:, :, slots].reshape(len(self._weights), -1)
        split, (passages, words) = rows.spelling.shape[1], rows.ages.shape
        by_word = np.zeros((passages, words + self._longest - 1, 3, len(slots)), np.float32)
        said = rows.spelling @ weights[:split] + rows.meaning @ weights[split:]
        by_word[:, :words][rows.ages >= 0] = said.reshape(-1, 3, len(slots))
        ahead = np.moveaxis(sliding_window_view(by_word, self._longest, axis=1), -1, 2)
        scores = ahead[:, :, :1, FIRST] + ahead[..., LAST, :] + ahead[..., INSIDE, :].cumsum(2)
        ages = np.pad(rows.ages, ((0, 0), (0, self._longest - 1)), constant_values=-1)
        last_ages = sliding_window_view(ages, self._longest, axis=1)
        is_possible = (last_ages >= 0) & (last_ages == rows.ages[..., None])
        return np.where(is_possible[..., None], scores + BIAS, np.float32(IMPOSSIBLE))

    def _loss(self, tool: Tagged) -> tuple[float, Array]:
        """The negative log likelihood, and its slope for the weights of the tool's slots."""
        rows, scores = tool.rows, self.scores(tool.rows, tool.slots)
        right = np.zeros_like(scores)
        for at, spans in enumerate(tool.spans):
            for slot, (start, end) in spans.items():
                right[at, start, end - start - 1, slot] = 1
        scores -= MARGIN * right
        log_total, chances = _marginals(scores)
        errors, (passages, words) = chances - right, rows.ages.shape
        by_word = np.zeros((passages, words + self._longest, 3, len(tool.slots)), np.float32)
        by_word[:, :words, FIRST] = errors.sum(2)
        covering = errors[:, :, ::-1].cumsum(2)[:, :, ::-1]
        for offset in range(self._longest):
            by_word[:, offset : offset + words, LAST] += errors[:, :, offset]
            by_word[:, offset : offset + words, INSIDE] += covering[:, :, offset]
        flat = by_word[:, :words][rows.ages >= 0].reshape(-1, 3 * len(tool.slots))
        slope = np.vstack([rows.spelling.T @ flat, rows.meaning.T @ flat])
        return log_total - float((scores * right).sum()), slope.reshape(-1, 3, len(tool.slots))


def _marginals(scores: Array) -> tuple[float, Array]:
    """The log of the sum over all ways to tag a passage, and each span's share of it."""
    passages, words, longest, _ = scores.shape
    top = scores.max(3)
    any_slot = top + np.log(np.exp(scores - top[..., None]).sum(3))
    before = np.full((passages, words + longest + 1), -np.inf, np.float32)
    after = np.zeros_like(before)
    before[:, 0] = 0
    for at in range(words):
        before[:, at + 1] = np.logaddexp(before[:, at + 1], before[:, at])
        ends = before[:, at + 1 : at + 1 + longest]
        np.logaddexp(ends, before[:, at, None] + any_slot[:, at], out=ends)
    for at in reversed(range(words)):
        tagged = np.logaddexp.reduce(any_slot[:, at] + after[:, at + 1 : at + 1 + longest], axis=1)
        after[:, at] = np.logaddexp(after[:, at + 1], tagged)
    following = sliding_window_view(after[:, 1:], longest, axis=1)[:, :words]
    around = before[:, :words, None] + following - after[:, :1, None]
    # The floor keeps out subnormal numbers, with which a CPU is many times slower.
    return float(after[:, 0].sum()), np.exp(np.maximum(scores + around[..., None], -30))
