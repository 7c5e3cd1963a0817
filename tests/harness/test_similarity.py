from harness_search.harness.step.similarity import SimilarityIndex


def test_texts_are_ranked_by_shared_pieces_and_equals_keep_their_order():
    index = SimilarityIndex(["", "my parcel is late", "refund my parcel", "new login"])
    assert index.ranked("Refunds for parcels") == [2, 1, 0, 3]
    assert index.ranked("xyz") == [0, 1, 2, 3]
    assert SimilarityIndex([]).ranked("refund") == []
