"""Which texts are most like a given one: cosine similarity of tf-idf over pieces of words."""

import math
import re
from collections import Counter
from collections.abc import Sequence

PIECE_LENGTHS = (3, 4, 5)
READ_CHARS = 4000


class SimilarityIndex:
    def __init__(self, texts: Sequence[str]) -> None:
        counts = [_pieces(text) for text in texts]
        spread = Counter(piece for count in counts for piece in count)
        self._rarity = {piece: math.log((1 + len(texts)) / n) for piece, n in spread.items()}
        self._count = len(texts)
        self._holders: dict[str, list[tuple[int, float]]] = {piece: [] for piece in spread}
        """For each piece, its weight in each text that has it, by the text's position."""
        for position, count in enumerate(counts):
            for piece, weight in self._vector(count).items():
                self._holders[piece].append((position, weight))

    def ranked(self, text: str) -> list[int]:
        """The positions of the texts, the most similar first."""
        scores = [0.0] * self._count
        for piece, weight in self._vector(_pieces(text)).items():
            for position, own in self._holders.get(piece, ()):
                scores[position] += weight * own
        return sorted(range(len(scores)), key=lambda position: -scores[position])

    def _vector(self, count: Counter[str]) -> dict[str, float]:
        weights = {p: (1 + math.log(n)) * self._rarity.get(p, 0.0) for p, n in count.items()}
        length = math.hypot(*weights.values()) or 1.0
        return {piece: weight / length for piece, weight in weights.items()}


def _pieces(text: str) -> Counter[str]:
    words = (f" {word} " for word in re.findall(r"[^\W\d_]+", text[:READ_CHARS].casefold()))
    return Counter(
        word[start : start + length]
        for word in words
        for length in PIECE_LENGTHS
        for start in range(len(word) - length + 1)
    )
