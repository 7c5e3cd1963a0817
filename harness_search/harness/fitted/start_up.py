"""Fits a harness's parts before it is served."""

import uuid

from harness_search.harness.fitted.arguments import FittedArguments
from harness_search.harness.fitted.coverage import Coverage
from harness_search.harness.fitted.features import Situation
from harness_search.harness.fitted.nearest import nearest
from harness_search.harness.fitted.router import FittedRouter
from harness_search.harness.schema import Harness
from harness_search.models.embeddings import EmbeddingUnavailable, embed


def fit_all(harness: Harness) -> None:
    """Raises EmbeddingUnavailable."""
    harness.check_bank()
    bank = harness.bank
    assert bank is not None
    try:
        if bank.embedding_model:
            embed(bank.embedding_model, [uuid.uuid4().hex])  # no cache can answer for the model
        if harness.similar:
            nearest(bank, Situation("Hello."), 1, lambda _: True)
        if harness.router or harness.arguments:
            Coverage.of(bank)
        if harness.router:
            FittedRouter.of(bank, harness.router)
        if harness.arguments:
            FittedArguments.of(bank, harness.arguments)
    except EmbeddingUnavailable as error:
        raise EmbeddingUnavailable(f"the harness cannot start: {error}") from error
