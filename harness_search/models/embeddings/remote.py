"""Embeds any number of texts by calls to a model."""

import base64
from collections.abc import Callable, Sequence

import numpy as np

from harness_search.common.data import digest
from harness_search.common.errors import Outage
from harness_search.models.embeddings import Vectors
from harness_search.models.embeddings.calls import EmbeddingUnavailable, changed_size
from harness_search.models.embeddings.stored import stored_or_computed
from harness_search.models.endpoint import Endpoint
from harness_search.models.exchange import Embedding, Reply
from harness_search.models.usage import Usage

BATCH = 32
"""The most that every common server takes at once."""


def embed_remotely(
    endpoint: Endpoint, asked: Embedding, call: Callable[[Sequence[str]], Reply]
) -> Reply:
    """The reply has a cost and a time. Its calls and tokens are not a language model's."""
    usages: list[Usage] = []

    def compute(texts: Sequence[str]) -> Vectors:
        reply = call(texts)
        usages.append(Usage(cost_usd=reply.usage.cost_usd, seconds=reply.usage.seconds))
        packed = base64.b64decode(reply.message["vectors"])
        return np.frombuffer(packed, np.float32).reshape(len(texts), -1)

    try:
        if asked.keep:
            stamp = digest(endpoint.model.identity, endpoint.route.arguments.get("api_base"))
            vectors = stored_or_computed(stamp, asked.texts, compute, keep=True, at_once=BATCH)
            return Reply({"vectors": vectors}, Usage())
        starts = range(0, len(asked.texts), BATCH)
        vectors = np.vstack([compute(asked.texts[at : at + BATCH]) for at in starts])
        return Reply({"vectors": vectors}, sum(usages, Usage()))
    except Outage as error:
        raise EmbeddingUnavailable(str(error)) from error
    except ValueError as error:
        raise changed_size(endpoint.model.label) from error
