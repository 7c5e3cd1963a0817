"""Stable 20/20/60 splits."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from harness_search.common.data import digest
from harness_search.task.case import SPLITS, Case, Split

SHARES: dict[Split, float] = {"train": 0.2, "val": 0.2, "test": 0.6}


def identity(case: Case, *, stateful: bool) -> str:
    """What duplicates share. A task's `setup` can make different problems of one input."""
    if case.step_kind:  # many conversations share a "Hi" or a "yes"; their groups tie duplicates
        return digest("step", case.id)
    text = " ".join(case.input.casefold().split())
    if case.messages:
        text = digest(text, [message.get("content") for message in case.messages[:-1]])
    return digest(text, case.data) if stateful and case.data else digest(text)


def assign_splits(cases: Sequence[Case], *, stateful: bool = False) -> list[Case]:
    """Give a split to each case that names none. The result does not depend on row order.

    The split comes from a hash, so adding cases moves no others. A small set that the hashes
    would leave lopsided is cut in hash order instead.
    """
    units = _units(cases, stateful)
    named: dict[str, Split] = {}
    for split in SPLITS:  # test comes last: a case tied to a test case is never trained on
        named.update(
            (unit, split) for unit, case in zip(units, cases, strict=True) if case.split == split
        )
    free = sorted(set(units) - named.keys())
    # A file that marks only its test cases wants the rest for the search.
    shares = {"train": 0.5, "val": 0.5} if set(named.values()) == {"test"} else SHARES
    train, val = shares["train"], shares["val"]

    def split_at(position: float) -> Split:
        return "train" if position < train else "val" if position < train + val else "test"

    drawn = {unit: split_at(int(unit, 16) / 16 ** len(unit)) for unit in free}
    counts: Counter[str] = Counter(drawn.values())
    if any(counts[split] < share * len(free) / 2 for split, share in shares.items()):
        drawn = {unit: split_at(rank / len(free)) for rank, unit in enumerate(free)}
    chosen = drawn | named
    return [
        replace(case, split=case.split or chosen[unit])
        for unit, case in zip(units, cases, strict=True)
    ]


def tied_cases(cases: Sequence[Case], *, stateful: bool) -> list[list[str]]:
    """The ids of cases that a group or a duplicate ties together: they are not independent."""
    tied: dict[str, list[str]] = {}
    for unit, case in zip(_units(cases, stateful), cases, strict=True):
        tied.setdefault(unit, []).append(case.id)
    return list(tied.values())


def _units(cases: Sequence[Case], stateful: bool) -> list[str]:
    """For each case, a hash shared by all that a group or a duplicate ties to it."""
    keys = [identity(case, stateful=stateful) for case in cases]
    ties = Ties()
    first_group: dict[str, str] = {}
    for key, case in zip(keys, cases, strict=True):
        if case.group is not None:
            group = digest("group", case.group)
            ties.join(group, first_group.setdefault(key, group))
    return [ties.root(first_group.get(key, key)) for key in keys]


class Ties:
    """Sets of keys. Each is known by its lowest key, whatever the order in which it was joined."""

    def __init__(self) -> None:
        self._parent: dict[str, str] = {}

    def root(self, key: str) -> str:
        while (above := self._parent.get(key, key)) != key:
            self._parent[key] = self._parent.get(above, above)
            key = above
        return key

    def join(self, one: str, other: str) -> None:
        low, high = sorted((self.root(one), self.root(other)))
        self._parent[high] = low
