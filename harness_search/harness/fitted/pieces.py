"""Counts the pieces of words, in hashed columns.

The counts are those of scikit-learn's `HashingVectorizer(analyzer="char_wb")`, whose import would
take most of a served harness's start-up.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

COLUMNS = 2**18
SIZES = range(2, 6)

type Hashes = NDArray[np.uint32]


def count_pieces(words: Sequence[str]) -> sparse.csr_matrix:
    """One row for each word. A space stands for either end of it."""
    pieces, starts = list[bytes](), [0]
    for word in words:
        text = f" {word.lower()} "
        pieces += [text[at : at + n].encode() for n in SIZES for at in range(len(text) - n + 1)]
        starts.append(len(pieces))
    columns = np.abs(_murmur3(pieces).view(np.int32)) % COLUMNS
    ones = np.ones(len(pieces), np.float32)
    counts = sparse.csr_matrix((ones, columns, starts), (len(words), COLUMNS))
    counts.sum_duplicates()
    return counts


def _murmur3(texts: Sequence[bytes]) -> Hashes:
    """MurmurHash3, of 32 bits and with seed 0."""
    lengths = np.fromiter(map(len, texts), np.uint32)
    width = int(lengths.max()) // 4 + 1
    blocks = np.array(texts, f"S{4 * width}").view("<u4").reshape(-1, width)
    hashes = np.zeros(len(texts), np.uint32)
    for at, block in enumerate(blocks.T):
        hashes ^= _rotated(block * 0xCC9E2D51, 15) * 0x1B873593  # padding changes nothing
        hashes = np.where(lengths // 4 > at, _rotated(hashes, 13) * 5 + 0xE6546B64, hashes)
    hashes ^= lengths
    for shift, factor in (16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1):
        hashes = (hashes ^ hashes >> shift) * factor
    return hashes


def _rotated(values: Hashes, bits: int) -> Hashes:
    return values << bits | values >> (32 - bits)
