import numpy as np
from sklearn.feature_extraction.text import HashingVectorizer

from harness_search.harness.fitted.pieces import COLUMNS, count_pieces


def test_the_counts_are_those_of_scikit_learn():
    words = [
        "a",
        "of",
        "Aaa",
        "banana",
        "A-101,",
        "İstanbul",
        "ΟΔΟΣ",
        "日本語です",
        "😀" * 6,
        "x\0\0",
    ]
    theirs = HashingVectorizer(
        analyzer="char_wb",
        ngram_range=(2, 5),
        n_features=COLUMNS,
        alternate_sign=False,
        norm=None,
        dtype=np.float32,
    )
    for some in (words, *([word] for word in words)):
        assert (count_pieces(some) != theirs.transform(some)).nnz == 0
