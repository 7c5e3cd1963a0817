"""A table of figures, as reports and experiments show it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

type Value = bool | int | float | str | None
"""None where a figure is unknown or undefined."""


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Value]]
    note: str | None = ""

    @classmethod
    def of(cls, title: str, note: str, rows: Sequence[Mapping[str, Value]]) -> Self:
        return cls(title, list(rows[0]) if rows else [], [[*row.values()] for row in rows], note)
