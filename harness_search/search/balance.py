"""Makes call steps and text steps count equally, for a strategy that counts every case once."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import cycle

from harness_search.common.data import digest
from harness_search.task.case import Case


def balanced(cases: Sequence[Case]) -> dict[str, Case]:
    """For each id, the case that is run when a strategy asks for it.

    In each split, the surplus ids of the commoner kind of step stand for steps of the rarer kind,
    until each kind has half. A step that is asked for under two ids is run only once.
    """
    chosen = {case.id: case for case in cases}
    for split in dict.fromkeys(case.split for case in cases):
        kinds: defaultdict[str, list[Case]] = defaultdict(list)
        for case in cases:
            if case.split == split and case.step_kind:
                kinds[case.step_kind].append(case)
        if len(kinds) == 2:
            shuffled = (sorted(kind, key=lambda case: digest(case.id)) for kind in kinds.values())
            rarer, commoner = sorted(shuffled, key=len)
            surplus = commoner[: (len(commoner) - len(rarer)) // 2]
            chosen.update(zip((case.id for case in surplus), cycle(rarer)))
    return chosen


def missing_kind_warnings(cases: Sequence[Case]) -> list[str]:
    kinds = {case.step_kind for case in cases if case.step_kind}
    missing = kinds - {case.step_kind for case in cases if case.split == "val"}
    return [
        f"no validation step is a {kind} step, so the search may have missed harm to those; "
        "add logs, or raise --limit"
        for kind in sorted(missing)
    ]
