"""Texts as TF-IDF weights of the pieces of their words."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from harness_search.harness.fitted.pieces import COLUMNS, count_pieces

SAMPLE = 5000
"""So many texts are enough to tell rare pieces from common ones."""


class Spelling:
    def __init__(self, texts: Sequence[str]) -> None:
        counts = self._counts(texts[:: len(texts) // SAMPLE + 1])
        holding = np.bincount(counts.indices, minlength=COLUMNS)
        self._rarity = (1 + np.log((1 + counts.shape[0]) / (1 + holding))).astype(np.float32)
        # Unseen pieces count least: a new name leaves a text familiar, and many new words do not.
        self._rarity[holding == 0] = 1

    def transform(self, texts: Sequence[str]) -> sparse.csr_matrix:
        """Each row has length 1, or 0 for no text."""
        rows = self._counts(texts)
        rows.data = (1 + np.log(rows.data)) * self._rarity[rows.indices]
        owners = np.repeat(np.arange(len(texts)), np.diff(rows.indptr))
        rows.data /= np.sqrt(np.bincount(owners, rows.data**2))[owners].astype(np.float32)
        return rows

    def _counts(self, texts: Sequence[str]) -> sparse.csr_matrix:
        """Each word is cut into pieces once, however many texts have it."""
        words: dict[str, int] = {}
        used, starts = list[int](), [0]
        for text in texts:
            used += [words.setdefault(word, len(words)) for word in text.split()]
            starts.append(len(used))
        if not words:
            return sparse.csr_matrix((len(texts), COLUMNS), dtype=np.float32)
        ones = np.ones(len(used), np.float32)
        by_word = sparse.csr_matrix((ones, used, starts), (len(texts), len(words)))
        return by_word @ count_pieces(list(words))
