"""What a bank's solved steps cover. Beyond that, a router's probabilities mean nothing."""

from collections import Counter
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray

from harness_search.harness.bank import Bank
from harness_search.harness.fitted.cache import fitted
from harness_search.harness.fitted.features import Features, Featurizer, Situation

SAMPLE = 200
SAME = 0.999
UNUSUAL, STRANGE = 0.2, 0.01
"""Shares of the solved requests that are as far from any other."""
LEEWAY = 0.9


class Familiarity(IntEnum):
    STRANGE = 0
    UNUSUAL = 1
    USUAL = 2


class Coverage:
    def __init__(self, bank: Bank) -> None:
        self._featurizer, self._by_meaning = Featurizer.of(bank), bool(bank.embedding_model)
        self.moves = Counter(bank.moves)
        self.tools = {name for move in self.moves for name in move.tools}
        self.last_calls = {Situation.of(step.messages).last_calls for step in bank.steps}
        self.together: dict[str, set[str]] = {}
        """For a tool, those that some step calls beside it, which may be itself."""
        for step in bank.steps:
            names = [call.name for call in step.calls]
            for at, name in enumerate(names):
                self.together.setdefault(name, set()).update(names[:at], names[at + 1 :])
        sample = range(0, len(bank.steps), len(bank.steps) // SAMPLE + 1)
        rows = (self._similarities(self._featurizer.of_bank, at) for at in sample)
        nearest = [row[row < SAME].max() for row in rows if row.min() < SAME] or [SAME]
        self._limits = np.quantile(nearest, [STRANGE, UNUSUAL]) * LEEWAY

    @classmethod
    def of(cls, bank: Bank) -> Self:
        return fitted((cls, bank.hash), lambda: cls(bank))

    def familiarity(self, situation: Situation) -> Familiarity:
        nearest = self._similarities(self._featurizer.transform([situation]), 0).max()
        return Familiarity(int((nearest > self._limits).sum()))

    def _similarities(self, features: Features, row: int) -> NDArray[np.float32]:
        known = self._featurizer.of_bank
        if self._by_meaning:
            return np.asarray(known.request_meaning @ features.request_meaning[row])
        return np.asarray(known.request_spelling @ features.request_spelling[row].toarray()[0])
