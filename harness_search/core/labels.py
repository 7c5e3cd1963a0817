"""The closed set of answers of a task that classifies."""

from collections import Counter
from collections.abc import Sequence

from harness_search.core.case import Case
from harness_search.core.data import as_text


def labels_of(cases: Sequence[Case]) -> tuple[str, ...]:
    """Of all splits, as no edit may rule a label out. Empty if the answers are not labels."""
    counts = Counter(as_text(case.expected) for case in cases if case.expected is not None)
    seen_once = sum(count == 1 for count in counts.values())
    return tuple(sorted(counts)) if seen_once <= counts.total() / 5 else ()
