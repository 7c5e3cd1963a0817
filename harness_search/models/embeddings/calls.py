"""Says whose budget pays for the calls to an embedding model."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace

from harness_search.common.errors import Outage
from harness_search.models.exchange import Reply, Request
from harness_search.models.usage import Usage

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


def each_text_once(ask: Ask) -> Ask:
    """For one step, whose parts embed the same texts. `ask` is to count the cost."""
    known: dict[tuple[str, str], object] = {}

    def once(request: Request) -> Reply:
        asked = request.embedding
        if asked is None or asked.keep:
            return ask(request)
        if new := [text for text in dict.fromkeys(asked.texts) if (asked.model, text) not in known]:
            reply = ask(replace(request, embedding=replace(asked, texts=new)))
            for text, vector in zip(new, reply.message["vectors"], strict=True):
                known[asked.model, text] = vector
        return Reply({"vectors": [known[asked.model, text] for text in asked.texts]}, Usage())

    return once


def current_ask() -> Ask:
    if ask := _ask.get():
        return ask
    from harness_search.models.client import ModelClient
    from harness_search.models.ledger import DEFAULT_BUDGET_USD, Ledger, Unrecorded

    return ModelClient(Ledger(Unrecorded(), DEFAULT_BUDGET_USD, allow_unpriced=True)).embed
