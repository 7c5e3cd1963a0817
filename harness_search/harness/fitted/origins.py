"""Whether each argument of a call is a span, one of its known values, or neither."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from harness_search.common.data import Json
from harness_search.harness.bank import Bank, SolvedStep
from harness_search.harness.fitted.features import Featurizer, Situation
from harness_search.harness.fitted.parameters import TAGGED

PENALTY = 0.05


class Origins:
    """A logistic regression for each parameter whose solved calls differ in this."""

    def __init__(
        self, bank: Bank, steps: Sequence[SolvedStep], origins: Mapping[str, Sequence[str]]
    ) -> None:
        varied = {name: own for name, own in origins.items() if len(set(own)) > 1}
        self._fixed = {
            name: {own[0]: 1.0}
            for name, own in origins.items()
            if name not in varied and own[0] != TAGGED
        }
        self._models: dict[str, Any] = {}
        if varied:
            from sklearn.linear_model import LogisticRegression  # slow to import

            self._featurizer = Featurizer.of(bank)
            rows = self._rows([step.messages for step in steps])
            self._columns = np.unique(rows.indices)  # the others would only slow the fit
            for name, own in varied.items():
                model = LogisticRegression(alpha=PENALTY, max_iter=300)
                self._models[name] = model.fit(rows[:, self._columns], own)

    def probabilities(self, messages: Sequence[Json]) -> dict[str, dict[str, float]]:
        """By parameter and origin. A parameter that is always tagged is left out."""
        if not self._models:
            return self._fixed
        row = self._rows([messages])[:, self._columns]
        return self._fixed | {
            name: dict(zip(model.classes_, model.predict_proba(row)[0].tolist(), strict=True))
            for name, model in self._models.items()
        }

    def _rows(self, conversations: Sequence[Sequence[Json]]) -> sparse.csr_matrix:
        found = self._featurizer.transform([Situation.of(one) for one in conversations])
        blocks = [
            found.request_meaning,
            found.context_meaning,
            found.request_spelling,
            found.context_spelling,
            found.last_calls,
        ]
        return sparse.hstack([sparse.csr_matrix(block) for block in blocks], format="csr")
