"""A task's cases, validated and split."""

import csv

from harness_search.core.case import Case
from harness_search.core.data import digest
from harness_search.core.splits import assign_splits
from harness_search.core.task import Task

COLUMNS = ("id", "input", "expected", "split", "group")


def load_cases(task: Task) -> list[Case]:
    rows = task.cases(task.case_seed) if callable(task.cases) else task.cases
    if not isinstance(rows, list):
        with (task.folder / rows).open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
    cases = [
        Case(
            str(row.get("id") or digest(row)[:10]),
            row["input"],
            row.get("expected"),
            {key: value for key, value in row.items() if key not in COLUMNS},
            row.get("split"),
            row.get("group"),
        )
        for row in rows
    ]
    return assign_splits(cases, stateful=task.setup is not None)
