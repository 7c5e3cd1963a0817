"""The probability of each move, by logistic regression."""

import re
from collections.abc import Sequence
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression

from harness_search.harness.bank import Bank, Move
from harness_search.harness.fitted.cache import fitted
from harness_search.harness.fitted.features import Features, Featurizer, Situation
from harness_search.harness.fitted_settings import Router


class FittedRouter:
    def __init__(self, bank: Bank, settings: Router) -> None:
        self._featurizer, self._settings = Featurizer.of(bank), settings
        rows, moves = [self._matrix(self._featurizer.of_bank)], list(bank.moves)
        if bank.labels:  # a label's name is one more case of it, and for a rare one the only one
            names = [Situation(re.sub(r"[\W_]+", " ", label)) for label in bank.labels]
            rows.append(self._matrix(self._featurizer.transform(names)))
            moves += [Move(label=label) for label in bank.labels]
        self._moves = sorted(set(moves))
        numbers = {move: number for number, move in enumerate(self._moves)}
        self._model = LogisticRegression(alpha=settings.penalty, max_iter=300)
        if len(self._moves) > 1:
            self._model.fit(sparse.vstack(rows), [numbers[move] for move in moves])

    @classmethod
    def of(cls, bank: Bank, settings: Router) -> Self:
        key = cls, bank.hash, settings.penalty, settings.spelling, settings.context
        return fitted(key, lambda: cls(bank, settings))

    def probabilities(self, situations: Sequence[Situation]) -> list[dict[Move, float]]:
        """For each situation, the likeliest move first."""
        if len(self._moves) == 1:
            return [{self._moves[0]: 1.0} for _ in situations]
        rows = self._model.predict_proba(self._matrix(self._featurizer.transform(situations)))
        return [
            {self._moves[at]: float(row[at]) for at in np.argsort(-row, kind="stable")}
            for row in rows
        ]

    def _matrix(self, features: Features) -> sparse.csr_matrix:
        spelling, context = self._settings.spelling, self._settings.context
        blocks = [
            features.request_meaning,
            features.context_meaning * context,
            features.request_spelling * spelling,
            features.context_spelling * (spelling * context),
            features.last_calls,
        ]
        return sparse.hstack([sparse.csr_matrix(block) for block in blocks], format="csr")
