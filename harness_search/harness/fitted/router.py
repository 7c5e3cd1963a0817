"""The probability of each move, by kernel ridge regression.

A move's score is a weighted sum of the situation's likeness to solved steps, the landmarks. The
scores are scaled so that their softmax fits steps that were held out.

scikit-learn's kernel ridge holds a number for each pair of steps: 80 GB for 100,000. Its logistic
regression is as accurate, but takes 11 times as long on 77 labels, for each fold and setting.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from itertools import batched
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize, sparse, special

from harness_search.common.data import digest
from harness_search.harness.bank import FOLDS, Bank, Move
from harness_search.harness.fitted.cache import fitted, stored_array
from harness_search.harness.fitted.features import Features, Featurizer, Situation
from harness_search.harness.fitted_settings import Router
from harness_search.models.embeddings.threads import one_thread

type Array = NDArray[Any]
type Transform = Callable[[tuple[Situation, ...]], Features]

VERSION = 1
LANDMARKS = 3000
"""A smaller bank is fitted exactly. A larger one learns from all its steps, through so many."""
ROWS_AT_ONCE = 2000
MOST_HELD_OUT = 1000
USUAL_SCALE, SCALE_SPREAD = 8.0, 0.4
"""The prior on the scale, which is log-normal. It decides where few steps can be held out."""


class FittedRouter:
    def __init__(self, bank: Bank, settings: Router, transform: Transform | None = None) -> None:
        """`transform` stands for that of the bank's featurizer, so that it can be cached."""
        featurizer = Featurizer.of(bank)
        self._transform = transform or featurizer.transform
        # A label's name is one more case of it, and for a rare one the only one.
        situations = featurizer.situations + featurizer.names
        moves = bank.moves + [Move(label=label) for label in bank.labels]
        moves += [Move((name,)) for name in bank.descriptions]
        self._moves = sorted(set(moves))
        if len(self._moves) < 2:
            return
        numbers = {move: number for number, move in enumerate(self._moves)}
        targets = np.array([numbers[move] for move in moves])
        landmarks = [situations[at] for at in _landmarks(targets)]
        with one_thread():
            self._kernel = _Kernel(self._transform(tuple(landmarks)), settings)
            fit = partial(self._fit, bank, situations, targets, landmarks, settings.penalty)
            if len(situations) > LANDMARKS:
                model = featurizer.vectors[:10].tolist()  # its name may come to mean another
                self._weights = stored_array(digest(VERSION, _key(bank, settings), model), fit)
            else:
                self._weights = fit()

    @classmethod
    def of(cls, bank: Bank, settings: Router) -> Self:
        return fitted((cls, *_key(bank, settings)), lambda: cls(bank, settings))

    def probabilities(self, situations: Sequence[Situation]) -> list[dict[Move, float]]:
        """For each situation, the likeliest move first."""
        if len(self._moves) < 2:
            return [dict.fromkeys(self._moves, 1.0) for _ in situations]
        with one_thread():
            scores = [self._likeness(s) @ self._weights for s in batched(situations, ROWS_AT_ONCE)]
        return [
            {self._moves[at]: float(row[at]) for at in np.argsort(-row, kind="stable")}
            for some in scores
            for row in special.softmax(some, axis=1)
        ]

    def _likeness(self, situations: Sequence[Situation]) -> Array:
        return self._kernel(self._transform(tuple(situations)))

    def _fit(
        self,
        bank: Bank,
        situations: list[Situation],
        targets: Array,
        landmarks: list[Situation],
        penalty: float,
    ) -> Array:
        """Solves the normal equations, which are sums over the steps."""
        wanted = sparse.eye(len(self._moves), format="csr")[targets]
        among = self._likeness(landmarks)
        is_exact = len(landmarks) == len(situations)

        def rows_of(places: Sequence[int]) -> Array:
            return (
                among[list(places)] if is_exact else self._likeness([situations[p] for p in places])
            )

        left, right = penalty * among, np.zeros((len(landmarks), len(self._moves)))
        for places in batched(range(len(situations)), ROWS_AT_ONCE):
            rows = rows_of(places)
            left += rows.T @ rows
            right += rows.T @ wanted[list(places)]
        # Equal steps make the equations singular, and rounding can make them worse than that.
        left[np.diag_indices_from(left)] += 1e-4 * penalty + 1e-12 * left.trace()

        scores, truths, folds = [], list[int](), np.array(bank.folds)
        for fold in range(FOLDS):
            held = np.flatnonzero(folds == fold)[: MOST_HELD_OUT - len(truths)].tolist()
            if held:
                rows = rows_of(held)
                scores.append(rows @ _solve(left - rows.T @ rows, right - rows.T @ wanted[held]))
                truths += targets[held].tolist()
        return _solve(left, right) * (_scale(np.vstack(scores), truths) if scores else USUAL_SCALE)


class _Kernel:
    """The likeness of situations to the landmarks: a Gaussian of their distance."""

    def __init__(self, landmarks: Features, settings: Router) -> None:
        has_meaning = landmarks.request_meaning.size > 0
        meaning = 1 / (1 + settings.spelling**2) if has_meaning else 0.0
        spelling, context = 1 - meaning, settings.context**2
        weights = [meaning, meaning * context, spelling, spelling * context, 1.0]
        self._blocks = [
            (weight, block.T.tocsr() if sparse.issparse(block) else block.T, _squares(block))
            for weight, block in zip(weights, vars(landmarks).values(), strict=True)
        ]

    def __call__(self, features: Features) -> Array:
        exponent = np.zeros((len(features.request_meaning), len(self._blocks[0][2])))
        for (weight, known, squares), block in zip(
            self._blocks, vars(features).values(), strict=True
        ):
            own = _squares(block)
            if weight and own.any() and squares.any():
                products = block @ known
                exponent += weight * (products.toarray() if sparse.issparse(block) else products)
            exponent -= (weight / 2 * own)[:, None]
            exponent -= weight / 2 * squares
        return np.exp(exponent, out=exponent)


def _squares(block: Any) -> Array:
    """Of the rows' lengths, which are 1 or 0."""
    return np.asarray(np.diff(block.indptr) > 0 if sparse.issparse(block) else block.any(axis=1))


def _key(bank: Bank, settings: Router) -> tuple[object, ...]:
    return bank.hash, settings.penalty, settings.spelling, settings.context


def _landmarks(targets: Array) -> list[int]:
    """The same number of each move, as far as it has steps, and from all over the bank."""
    seen, turns = Counter[int](), {}
    for at in np.random.default_rng(0).permutation(len(targets)).tolist():
        seen[targets[at]] += 1
        turns[at] = seen[targets[at]]
    return sorted(sorted(turns, key=turns.__getitem__)[:LANDMARKS])


def _solve(left: Array, right: Array) -> Array:
    return np.asarray(linalg.lu_solve(linalg.lu_factor(left), right))


def _scale(scores: Array, truths: Sequence[int]) -> float:
    def loss(log_ratio: float) -> float:
        logs = special.log_softmax(USUAL_SCALE * math.exp(log_ratio) * scores, axis=1)
        return float((log_ratio / SCALE_SPREAD) ** 2 / 2 - logs[range(len(logs)), truths].sum())

    return USUAL_SCALE * math.exp(optimize.minimize_scalar(loss, bounds=(-6, 3)).x)
