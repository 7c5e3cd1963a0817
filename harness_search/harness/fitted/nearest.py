"""Finds the solved steps that are most like a situation."""

from collections.abc import Callable
from itertools import islice

import numpy as np

from harness_search.harness.bank import Bank, Move, SolvedStep
from harness_search.harness.fitted.features import Featurizer, Situation


def nearest(
    bank: Bank, situation: Situation, count: int, is_open: Callable[[Move], bool]
) -> list[SolvedStep]:
    """The nearest comes last, where a small model heeds it most."""
    featurizer = Featurizer.of(bank)
    known, new = featurizer.of_bank, featurizer.transform([situation])
    scores = known.last_calls @ new.last_calls.toarray()[0]
    if bank.embedding_model:
        scores += known.request_meaning @ new.request_meaning[0]
        scores += known.context_meaning @ new.context_meaning[0]
    else:
        scores += known.request_spelling @ new.request_spelling.toarray()[0]
        scores += known.context_spelling @ new.context_spelling.toarray()[0]
    ranked = (at for at in np.argsort(-scores, kind="stable") if is_open(bank.moves[at]))
    return [bank.steps[at] for at in islice(ranked, count)][::-1]
