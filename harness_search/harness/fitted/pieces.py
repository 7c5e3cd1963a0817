"""Counts the pieces of words, in hashed columns.

The counts are those of scikit-learn's `HashingVectorizer(analyzer="char_wb")`, whose import would
take most of a served harness's start-up.
"""

from collections.abc import Sequence

import mmh3
import numpy as np
from scipy import sparse

COLUMNS = 2**18
SIZES = range(2, 6)


def count_pieces(words: Sequence[str]) -> sparse.csr_matrix:
    """One row for each word. A space stands for either end of it."""
    columns, starts = list[int](), [0]
    for word in words:
        text = f" {word.lower()} "
        pieces = (text[at : at + n] for n in SIZES for at in range(len(text) - n + 1))
        columns += [abs(mmh3.hash(piece.encode())) % COLUMNS for piece in pieces]
        starts.append(len(columns))
    ones = np.ones(len(columns), np.float32)
    counts = sparse.csr_matrix((ones, columns, starts), (len(words), COLUMNS))
    counts.sum_duplicates()
    return counts
