"""Says whose budget pays for the calls to an embedding model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from harness_search.common.errors import Outage
from harness_search.models.exchange import Reply, Request

type Ask = Callable[[Request], Reply]

_ask: ContextVar[Ask | None] = ContextVar("ask", default=None)


class EmbeddingUnavailable(Outage):
    """The model cannot be fetched or reached. The message says why, in one line."""


def changed_size(model: str) -> EmbeddingUnavailable:
    return EmbeddingUnavailable(
        f"{model} now gives vectors of another size; restore that model, or give the new one a "
        "name of its own"
    )


@contextmanager
def embedding_by(ask: Ask) -> Iterator[None]:
    """Until it ends, this thread's calls go through `ask`, which leads to a `ModelClient`."""
    token = _ask.set(ask)
    try:
        yield
    finally:
        _ask.reset(token)


def current_ask() -> Ask:
    if ask := _ask.get():
        return ask
    from harness_search.models.client import ModelClient
    from harness_search.models.ledger import DEFAULT_BUDGET_USD, Ledger, Unrecorded

    return ModelClient(Ledger(Unrecorded(), DEFAULT_BUDGET_USD, allow_unpriced=True)).embed
