"""What a bank's solved steps cover. Beyond that, a router's probabilities mean nothing."""

from collections import Counter
from enum import IntEnum
from typing import Self

import numpy as np

from harness_search.harness.bank import Bank
from harness_search.harness.fitted.cache import fitted
from harness_search.harness.fitted.features import Featurizer, Situation
from harness_search.models.embeddings import Vectors

SAMPLE = 200
SAME = 0.999
UNUSUAL, STRANGE = 0.2, 0.01
"""Shares of the solved requests that are as far from any other."""
LEEWAY = 0.7, 0.9
"""Each limit is so far up from the similarity of unrelated requests, which varies by model."""


class Familiarity(IntEnum):
    STRANGE = 0
    UNUSUAL = 1
    USUAL = 2


class Coverage:
    def __init__(self, bank: Bank) -> None:
        self._featurizer = featurizer = Featurizer.of(bank)
        self.moves = Counter(bank.moves)
        self.tools = {name for move in self.moves for name in move.tools}
        self.last_calls = {situation.last_calls for situation in featurizer.situations}
        self.together: dict[str, set[str]] = {}
        """For a tool, those that some step calls beside it, which may be itself."""
        for step in bank.steps:
            names = [call.name for call in step.calls]
            for at, name in enumerate(names):
                self.together.setdefault(name, set()).update(names[:at], names[at + 1 :])
        requests = list(dict.fromkeys(situation.request for situation in featurizer.situations))
        self._places = np.array([featurizer.places[request] for request in requests], int)
        sample = requests[:: len(requests) // SAMPLE + 1]
        rows = (self._similarities(Situation(request)) for request in sample)
        ranges = [(row.min(), row[row < SAME].max()) for row in rows if row.min() < SAME]
        farthest, nearest = np.transpose(ranges) if ranges else np.array([[0], [SAME]])
        limits = np.quantile(nearest, [STRANGE, UNUSUAL])
        unrelated = np.clip(farthest.min(), 0, limits[0] * LEEWAY[1])
        self._limits = unrelated + (limits - unrelated) * LEEWAY

    @classmethod
    def of(cls, bank: Bank) -> Self:
        return fitted((cls, bank.hash), lambda: cls(bank))

    def familiarity(self, situation: Situation) -> Familiarity:
        nearest = self._similarities(situation).max()
        return Familiarity(int((nearest > self._limits).sum()))

    def _similarities(self, situation: Situation) -> Vectors:
        """To each solved request."""
        return self._featurizer.likeness(situation, "request")[self._places]
