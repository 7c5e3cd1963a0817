"""The end of a conversation as vectors."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, Literal, Self, cast

import numpy as np
from scipy import sparse

from harness_search.common.data import Json
from harness_search.harness.bank import Bank
from harness_search.harness.fitted.cache import fitted
from harness_search.harness.fitted.spelling import Spelling
from harness_search.models.content import text_of
from harness_search.models.embeddings import Vectors, embed
from harness_search.models.embeddings.calls import changed_size

READ_CHARS = 2000
CONTEXT_CHARS = 400
"""Few enough that an embedding model reads up to the question at the end."""
CALL_COLUMNS = 2**12


@dataclass(frozen=True)
class Situation:
    """What the next move depends on."""

    request: str
    """The user's last message."""
    context: str = ""
    """What the assistant said before it or, once it has made a call, that call's result."""
    last_calls: str = ""
    """The tools of the assistant's last message, if that came after the request."""
    known: dict[object, Any] = field(default_factory=dict, compare=False, repr=False)
    """What featurizers have worked out for it, which the parts of a step share."""

    @classmethod
    def of(cls, messages: Sequence[Json]) -> Self:
        at = max((at for at, one in enumerate(messages) if one["role"] == "user"), default=0)
        request = _text(messages[at])[:READ_CHARS]
        if calls := [one["tool_calls"] for one in messages[at:] if one.get("tool_calls")]:
            names = sorted({call["function"]["name"] for call in calls[-1]})
            return cls(request, _text(messages[-1])[:CONTEXT_CHARS], " ".join(names))
        said = [one for one in messages[:at] if one["role"] == "assistant"]
        return cls(request, _text(said[-1])[-CONTEXT_CHARS:] if said else "")


def _text(message: Json) -> str:
    """A lone surrogate, which JSON allows, has no encoding."""
    return text_of(message).strip().encode(errors="replace").decode()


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
        self._embedding_model = model = bank.embedding_model
        self.situations = [Situation.of(step.messages) for step in bank.steps]
        self.names = [Situation(_as_words(label)) for label in bank.labels]
        self.names += map(Situation, bank.descriptions.values())
        """Each label's name and each tool's description, as a request."""
        said = (text for one in self.situations + self.names for text in (one.request, one.context))
        texts = list(dict.fromkeys(chain([""], said)))
        self.places = {text: at for at, text in enumerate(texts)}
        """Of each distinct text. The first is the empty one."""
        self.spelling = Spelling(texts)
        self.vectors = np.zeros((len(texts), 0), np.float32)
        """Of those texts."""
        if model and texts[1:]:
            self.vectors = np.pad(embed(model, texts[1:], keep=True), ((1, 0), (0, 0)))

    @classmethod
    def of(cls, bank: Bank) -> Self:
        return fitted((cls, bank.hash), lambda: cls(bank))

    def transform(self, situations: Sequence[Situation]) -> Features:
        if len(situations) != 1:
            return self._features(situations)
        if self not in (known := situations[0].known):
            known[self] = self._features(situations)
        return cast(Features, known[self])

    def likeness(self, situation: Situation, part: Literal["request", "context"]) -> Vectors:
        """Of that text to each of `places`: by meaning, or with no embedding model by spelling."""
        if (key := (self, part)) not in (known := situation.known):
            features = vars(self.transform([situation]))
            if not getattr(situation, part):
                known[key] = np.zeros(len(self.places), np.float32)
            elif self.vectors.size:  # `@` would wake a thread on each core
                known[key] = np.einsum("ij,j", self.vectors, features[f"{part}_meaning"][0])
            else:
                known[key] = (features[f"{part}_spelling"] @ self._by_piece).toarray()[0]
        return np.asarray(known[key])

    @cached_property
    def _by_piece(self) -> sparse.csr_matrix:
        return self.spelling.transform(list(self.places)).T.tocsr()

    def _features(self, situations: Sequence[Situation]) -> Features:
        requests, contexts = [s.request for s in situations], [s.context for s in situations]
        meanings, count = self._meanings(requests + contexts), len(situations)
        calls = np.ones(count, np.float32), call_columns(situations), np.arange(count + 1)
        return Features(
            meanings[:count],
            meanings[count:],
            self.spelling.transform(requests),
            self.spelling.transform(contexts),
            sparse.csr_matrix(calls, (count, CALL_COLUMNS)),
        )

    def _meanings(self, texts: Sequence[str]) -> Vectors:
        """Only what the bank lacks is embedded."""
        rows = self.vectors[[self.places.get(text, 0) for text in texts]]
        new = [at for at, text in enumerate(texts) if text not in self.places]
        if new and self._embedding_model and rows.size:
            vectors = embed(self._embedding_model, [texts[at] for at in new])
            if vectors.shape[1] != rows.shape[1]:
                raise changed_size(self._embedding_model)
            rows[new] = vectors
        return rows


def call_columns(situations: Sequence[Situation]) -> list[int]:
    return [zlib.crc32(ascii(one.last_calls).encode()) % CALL_COLUMNS for one in situations]


def _as_words(label: str) -> str:
    return re.sub(r"[\W_]+|(?<=[a-z])(?=[A-Z])", " ", label).strip()
