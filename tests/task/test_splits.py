from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from harness_search.task.case import SPLITS, Case
from harness_search.task.splits import assign_splits

seeded = settings(derandomize=True, deadline=None, max_examples=60)


def case_lists(splits):
    rows = st.tuples(st.integers(0, 25), st.none() | st.sampled_from("abcdef"), splits)
    return st.lists(rows, max_size=30).map(
        lambda rows: [
            Case(str(n), f"q {text}", group=group, split=split)
            for n, (text, group, split) in enumerate(rows)
        ]
    )


UNMARKED = case_lists(st.none())
MIXED = case_lists(st.sampled_from([None, None, None, *SPLITS]))


def splits_of(cases, **options):
    return {case.id: case.split for case in assign_splits(cases, **options)}


def distinct(count, prefix="q", **fields):
    return [Case(f"{prefix}{n}", f"{prefix}{n}", **fields) for n in range(count)]


@seeded
@given(MIXED, st.randoms())
def test_row_order_does_not_matter(cases, chance):
    assert splits_of(cases) == splits_of(chance.sample(cases, len(cases)))


@seeded
@given(UNMARKED)
def test_duplicates_and_groups_stay_together(cases):
    split = assign_splits(cases)
    for a in split:
        tied = [b for b in split if a.input == b.input or (a.group and a.group == b.group)]
        assert {b.split for b in tied} == {a.split}


@seeded
@given(MIXED)
def test_marks_are_kept_and_nothing_tied_to_a_test_case_is_trained_on(cases):
    splits = splits_of(cases)
    for a in cases:
        assert splits[a.id] == a.split if a.split else splits[a.id] in SPLITS
        for b in cases:
            tied = a.input == b.input or (a.group and a.group == b.group)
            if tied and a.split == "test" and b.split is None:
                assert splits[b.id] == "test"


@seeded
@given(st.integers(3, 60), st.text("abc", max_size=4))
def test_three_cases_or_more_fill_every_split(count, prefix):
    assert set(splits_of(distinct(count, prefix)).values()) == set(SPLITS)


def test_a_large_set_is_split_20_20_60_and_growing_it_moves_nothing():
    before, after = splits_of(distinct(1000)), splits_of(distinct(2000))
    assert before.items() <= after.items()
    counts = Counter(after.values())
    assert 340 < counts["train"] < 460 and 340 < counts["val"] < 460


def test_marking_only_test_cases_leaves_the_rest_to_the_search():
    counts = Counter(splits_of(distinct(40) + distinct(5, "t", split="test")).values())
    assert counts["test"] == 5 and min(counts["train"], counts["val"]) >= 10


def test_one_input_is_many_problems_only_with_a_setup():
    cases = [Case(str(n), "Tidy up.", data={"world": n}) for n in range(20)]
    assert len(set(splits_of(cases).values())) == 1
    assert len(set(splits_of(cases, stateful=True).values())) == 3
