"""A table of results, and how scores are written in it."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness_search.common import statistics
from harness_search.experiments.grid import Cell, Measured

type Value = str | float | None
type Row = dict[str, Value]


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Value]]
    """None where a figure is unknown or undefined."""

    @classmethod
    def of(cls, title: str, note: str, rows: Sequence[Row]) -> "Table":
        return cls(title, note, list(rows[0]) if rows else [], [[*row.values()] for row in rows])


def named(cell: Cell) -> Row:
    return dict(zip(("task", "model"), cell.names, strict=True))


def percent(share: float) -> float:
    return round(100 * share, 1)


def difference(after: Measured, before: Measured) -> str:
    """In points, with its 95% interval."""
    gain = statistics.gain(after.minus(before))
    return f"{100 * gain.value:+.1f} ({100 * gain.low:+.0f} to {100 * gain.high:+.0f})"
