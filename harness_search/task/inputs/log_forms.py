"""Finds the messages in the records of a log."""

from collections import Counter
from dataclasses import replace

from harness_search.task.inputs.record import Record


def as_logs(
    records: list[Record], column: str | None, keep: str | None, dropped: Counter[str]
) -> list[Record]:
    if not column:
        return records
    return [
        replace(r, value={"messages" if k == column else k: v for k, v in r.value.items()})
        for r in records
    ]
