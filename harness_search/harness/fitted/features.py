"""The end of a conversation as a vector."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from sklearn.feature_extraction import FeatureHasher
from sklearn.feature_extraction.text import TfidfVectorizer

from harness_search.common.data import Json
from harness_search.harness.bank import Bank
from harness_search.harness.fitted.cache import fitted
from harness_search.models.content import text_of
from harness_search.models.embeddings import Vectors, embed

READ_CHARS = 2000
MOST_PIECES = 20_000


@dataclass(frozen=True)
class Situation:
    """What the next move depends on."""

    request: str
    """The user's last message."""
    context: str = ""
    """What the assistant said before it or, once it has made a call, that call's result."""
    last_calls: str = ""
    """The tools of the assistant's last message, if that came after the request."""

    @classmethod
    def of(cls, messages: Sequence[Json]) -> Self:
        at = max((at for at, one in enumerate(messages) if one["role"] == "user"), default=0)
        request = text_of(messages[at])[:READ_CHARS]
        if calls := [one["tool_calls"] for one in messages[at:] if one.get("tool_calls")]:
            names = sorted({call["function"]["name"] for call in calls[-1]})
            return cls(request, text_of(messages[-1])[:READ_CHARS], " ".join(names))
        said = [text_of(one) for one in messages[:at] if one["role"] == "assistant"]
        return cls(request, said[-1][-READ_CHARS:] if said else "")


@dataclass(frozen=True)
class Features:
    """One row for each situation. The rows of each block have length 1, or 0 for no text."""

    request_meaning: Vectors
    context_meaning: Vectors
    request_spelling: sparse.csr_matrix
    context_spelling: sparse.csr_matrix
    last_calls: sparse.csr_matrix


class Featurizer:
    def __init__(self, bank: Bank) -> None:
        self._embedding_model = bank.embedding_model
        situations = [Situation.of(step.messages) for step in bank.steps]
        self._spelling = TfidfVectorizer(
            analyzer="char_wb",
            ngram_range=(2, 5),
            sublinear_tf=True,
            max_features=MOST_PIECES,
            dtype=np.float32,
        )
        texts = {text for one in situations for text in (one.request, one.context)}
        self._spelling.fit([*sorted(texts), "text"])  # it refuses to know no piece at all
        self._calls = FeatureHasher(256, input_type="string", dtype=np.float32)
        self.of_bank = self.transform(situations)

    @classmethod
    def of(cls, bank: Bank) -> Self:
        return fitted((cls, bank.hash), lambda: cls(bank))

    def transform(self, situations: Sequence[Situation]) -> Features:
        requests, contexts = [s.request for s in situations], [s.context for s in situations]
        return Features(
            self._meaning(requests),
            self._meaning(contexts),
            self._spelling.transform(requests),
            self._spelling.transform(contexts),
            self._calls.transform([one.last_calls] for one in situations),
        )

    def _meaning(self, texts: Sequence[str]) -> Vectors:
        if self._embedding_model is None:
            return np.zeros((len(texts), 0), np.float32)
        has_text = np.array([[bool(text.strip())] for text in texts], np.float32)
        return embed(self._embedding_model, [text.strip() or "-" for text in texts]) * has_text
