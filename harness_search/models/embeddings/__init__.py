"""Texts as vectors of length 1, which are close where the meanings are."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from harness_search.models.embeddings.calls import EmbeddingUnavailable, current_ask, embedding_by
from harness_search.models.embeddings.language import is_english
from harness_search.models.exchange import Embedding, Request
from harness_search.models.model import LOCAL

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

__all__ = [
    "ENGLISH",
    "MULTILINGUAL",
    "EmbeddingUnavailable",
    "Vectors",
    "default_embedding_model",
    "embed",
    "embedding_by",
]

type Vectors = NDArray[np.float32]

ENGLISH = "local/Xenova/all-MiniLM-L6-v2"
MULTILINGUAL = "local/sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def default_embedding_model(texts: Sequence[str]) -> str:
    return ENGLISH if is_english(texts) else MULTILINGUAL


def embed(model: str, texts: Sequence[str], *, keep: bool = False) -> Vectors:
    """One row for each text. Raises EmbeddingUnavailable, or BadInput for a wrong name or key.

    `keep` is for a bank: its vectors are stored on disk, and are no part of a case's cost.
    """
    import numpy as np

    from harness_search.models.embeddings.local import embed_locally

    if not texts:
        return np.zeros((0, 0), np.float32)
    # A lone surrogate, which JSON allows, has no encoding.
    texts = [text.encode(errors="replace").decode() for text in texts]
    if model.startswith(LOCAL):
        return embed_locally(model, texts, keep=keep)
    reply = current_ask()(Request((), embedding=Embedding(model, texts, keep)))
    return np.asarray(reply.message["vectors"], np.float32)
