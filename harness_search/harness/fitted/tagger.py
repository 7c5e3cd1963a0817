"""Finds the spans of a conversation that are the arguments of a call."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby, islice

import numpy as np

from harness_search.harness.fitted.span_model import IMPOSSIBLE, Array, Rows, SpanModel, Tagged
from harness_search.harness.fitted.words import Key, Passage, Span
from harness_search.models.embeddings import embed

SHORTEST_LIMIT, LONGEST_LIMIT = 10, 24
"""A span may have as many words as the longest solved one, within these."""
MEANING = 3.0
"""How much a word's embedding counts, beside its spelling and its neighbours."""
KNOWN_BONUS = 2.0
"""For a value that the parameter has had before."""
NEARBY_WORDS = 6
SPANS, BEAM = 10, 50
TEMPERATURE = 1.5
"""Fitted on few calls, the scores are too far apart to be read as probabilities."""

type Tags = dict[str, Span]
"""By parameter."""


@dataclass(frozen=True)
class TaggedCall:
    passage: Passage
    tags: Tags


class Tagger:
    """For several tools at once, as each learns from the others."""

    def __init__(
        self, calls: Mapping[str, Sequence[TaggedCall]], embedding_model: str | None, penalty: float
    ) -> None:
        from sklearn.feature_extraction import DictVectorizer  # slow to import

        self._embedding_model = embedding_model
        self._known: dict[tuple[str, str], set[Key]] = {}
        for tool, own in calls.items():
            for call in own:
                for name, (start, end) in call.tags.items():
                    self._known.setdefault((tool, name), set()).add(call.passage.keys[start:end])
        self._slots = sorted(self._known)
        self._oldest = {
            tool: max(call.passage.words[at].age for call in own for at, _ in call.tags.values())
            for tool, own in calls.items()
        }
        passages = {
            tool: [call.passage.within(self._oldest[tool]) for call in own]
            for tool, own in calls.items()
        }
        every = [passage for own in passages.values() for passage in own]
        self._features = DictVectorizer(dtype=np.float32)
        self._features.fit(word for passage in every for word in _features(passage))
        self._centre = self._vectors([key for one in every for key in one.keys], True).mean(0)
        tools = []
        for tool, own in calls.items():
            places = {name: at for at, name in enumerate(self._slots_of(tool))}
            spans = [{places[name]: span for name, span in call.tags.items()} for call in own]
            slots = list(self._slots_of(tool).values())
            tools.append(Tagged(self._rows(passages[tool], keep=True), slots, spans))
        longest = max(len(key) for keys in self._known.values() for key in keys)
        self._model = SpanModel(tools, self._likeness(), max(longest, SHORTEST_LIMIT), penalty)

    def readings(
        self, tool: str, passage: Passage, fits: Callable[[str, Span], bool]
    ) -> list[tuple[Tags, float]]:
        """The likeliest ways to give each parameter at most one span, with their probabilities."""
        passage, slots = passage.within(self._oldest[tool]), self._slots_of(tool)
        if not passage.words:
            return [({}, 1.0)]
        (scores,) = self._model.scores(self._rows([passage], keep=False), list(slots.values()))
        beam: list[tuple[float, int, Tags]] = [(0.0, 0, {})]  # with a bit for each word in use
        for name, own in zip(slots, np.moveaxis(scores, 2, 0), strict=True):
            spans = self._best_spans(own, passage, self._known[tool, name])
            beam += [
                (total + score, used | bits, tags | {name: span})
                for span, score in islice((one for one in spans if fits(name, one[0])), SPANS)
                for total, used, tags in beam
                if not used & (bits := (1 << span.end) - (1 << span.start))
            ]
            beam = sorted(beam, key=lambda reading: -reading[0])[:BEAM]
        weights = np.exp([(total - beam[0][0]) / TEMPERATURE for total, _, _ in beam])
        shares = (weights / weights.sum()).tolist()
        return [(tags, share) for (_, _, tags), share in zip(beam, shares, strict=True)]

    @staticmethod
    def _best_spans(scores: Array, passage: Passage, known: set[Key]) -> list[tuple[Span, float]]:
        spans = []
        for at in np.argsort(-scores, axis=None, kind="stable")[: 3 * SPANS].tolist():
            start, more = divmod(at, scores.shape[1])
            if (score := float(scores[start, more])) > IMPOSSIBLE:
                is_known = passage.keys[start : start + more + 1] in known
                spans.append((Span(start, start + more + 1), score + KNOWN_BONUS * is_known))
        return sorted(spans, key=lambda scored: -scored[1])

    def _slots_of(self, tool: str) -> dict[str, int]:
        return {name: at for at, (own, name) in enumerate(self._slots) if own == tool}

    def _likeness(self) -> Array:
        """All slots are a little alike, and more so where their names are."""
        names = np.array([name for _, name in self._slots])
        vectors = self._vectors([re.sub(r"[\W_]+", " ", name) + " " for name in names], True)
        likeness = 0.1 + 0.6 * np.eye(len(names)) + 0.4 * (names == names[:, None])
        return np.asarray(likeness + vectors @ vectors.T, np.float32)

    def _rows(self, passages: Sequence[Passage], *, keep: bool) -> Rows:
        ages = np.full((len(passages), max(len(one.words) for one in passages)), -1)
        for row, passage in zip(ages, passages, strict=True):
            row[: len(passage.words)] = [word.age for word in passage.words]
        spelling = self._features.transform([word for one in passages for word in _features(one)])
        vectors = self._vectors([key for one in passages for key in one.keys], keep)
        return Rows(spelling, (vectors - self._centre) * MEANING, ages)

    def _vectors(self, words: Sequence[str], keep: bool) -> Array:
        if self._embedding_model is None:
            return np.zeros((len(words), 0), np.float32)
        places = {word: at for at, word in enumerate(dict.fromkeys(words))}
        vectors = embed(self._embedding_model, list(places), keep=keep)
        return vectors[[places[word] for word in words]]


def _features(passage: Passage) -> list[dict[str, float]]:
    features = []
    for (role, age), group in groupby(passage.words, lambda word: (word.role, word.age)):
        texts = ["", "", *(word.text for word in group), "", ""]
        words, shapes = [text.casefold() for text in texts], list(map(_shape, texts))
        for at in range(2, len(words) - 2):
            own = {
                f"in {role} {age}": 1.0,
                f"is {words[at]}": 1.0,
                f"shape {shapes[at]} {at == 2}": 1.0,
                f"starts {words[at][:3]}": 0.5,
                f"ends {words[at][-3:]}": 0.5,
            }
            for step in (-1, 1):
                own[f"{step} is {words[at + step]}"] = 1.0
                own[f"{step} shape {shapes[at + step]}"] = 0.7
                own[f"{2 * step} is {words[at + 2 * step]}"] = 0.5
            own |= {f"after {word}": 0.3 for word in words[max(2, at - NEARBY_WORDS) : at]}
            own |= {f"before {word}": 0.3 for word in words[at + 1 : -2][:NEARBY_WORDS]}
            features.append(own)
    return features


@lru_cache(maxsize=4096)
def _shape(word: str) -> str:
    """ "Xx" for "Paris", and "X9" for "AB123"."""
    kinds = (
        "X" if c.isupper() else "x" if c.isalpha() else "9" if c.isdigit() else c for c in word
    )
    return "".join(kind for kind, _ in groupby(kinds))
