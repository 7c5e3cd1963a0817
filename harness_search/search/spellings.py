"""A spreadsheet may spell one label in several ways, which the default grader takes for one."""

from collections.abc import Sequence

from harness_search.common.data import as_text
from harness_search.task.exact import exact, folded
from harness_search.task.labels import Label, by_field
from harness_search.task.task import Task


def spellings(task: Task, labels: Sequence[Label]) -> dict[str, str]:
    """For each spelling of a label that is a whole answer, the one that a harness uses."""
    names = [as_text(value) for value in by_field(labels).get((), [])]
    if task.grade not in (None, exact):  # it may tell them apart
        return {name: name for name in names}

    def merit(name: str) -> tuple[bool, bool, str]:
        return name == " ".join(name.split()), name in task.instructions, name

    best = {folded(name): name for name in sorted(names, key=merit)}
    return {name: best[folded(name)] for name in names}
