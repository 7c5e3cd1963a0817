"""Finds the solved steps that are most like a situation."""

from collections.abc import Callable
from typing import Self

import numpy as np

from harness_search.harness.bank import Bank, Move, SolvedStep
from harness_search.harness.fitted.cache import fitted
from harness_search.harness.fitted.features import Featurizer, Situation, call_columns
from harness_search.models.embeddings import Vectors


def nearest(
    bank: Bank, situation: Situation, count: int, is_open: Callable[[Move], bool]
) -> list[SolvedStep]:
    """The nearest comes last, where a small model heeds it most."""
    return [bank.steps[at] for at in StepIndex.of(bank).nearest(situation, count, is_open)[::-1]]


class StepIndex:
    """The bank as arrays, so that a search has no loop over its steps."""

    def __init__(self, bank: Bank) -> None:
        self._featurizer = featurizer = Featurizer.of(bank)
        situations, places = featurizer.situations, featurizer.places
        self._requests = np.array([places[one.request] for one in situations], int)
        self._contexts = np.array([places[one.context] for one in situations], int)
        self._calls = np.array(call_columns(situations), int)
        self._moves = {move: number for number, move in enumerate(dict.fromkeys(bank.moves))}
        self._move_numbers = np.array([self._moves[move] for move in bank.moves], int)

    @classmethod
    def of(cls, bank: Bank) -> Self:
        return fitted((cls, bank.hash), lambda: cls(bank))

    def nearest(
        self, situation: Situation, count: int, is_open: Callable[[Move], bool]
    ) -> list[int]:
        """Their places in the bank, the nearest first. Of equals, the earlier."""
        are_open = np.array([is_open(move) for move in self._moves], bool)
        places = np.flatnonzero(are_open[self._move_numbers])
        scores = self._scores(situation)[places]
        if len(places) > count:
            best = scores >= np.partition(scores, -count)[-count]
            places, scores = places[best], scores[best]
        return list(places[np.argsort(-scores, kind="stable")[:count]].tolist())

    def _scores(self, situation: Situation) -> Vectors:
        scores = (self._calls == call_columns([situation])[0]).astype(np.float32)
        scores += self._featurizer.likeness(situation, "request")[self._requests]
        scores += self._featurizer.likeness(situation, "context")[self._contexts]
        return np.asarray(scores)
