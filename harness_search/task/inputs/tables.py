"""Finds the table in rows of text, as people lay it out."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, islice

from harness_search.common.errors import BadInput, one_line
from harness_search.task.inputs.record import FIELDS, Columns, Record, fold, no_column

HEADER_ROWS = 30
"""The header is among this many first rows that are not empty."""
_TOTAL = re.compile(r"(grand_|sub_?)?totals?:?")
_COUNT = re.compile(
    rf"({_TOTAL.pattern}|count|sum)(_?(rows|cases|records))?[_:=(]*\d[\d,.]*\)?"
    r"(_(rows|cases|records))?|\d[\d,.]*_(rows|cases|records)(_in_total)?"
)


@dataclass(frozen=True, slots=True)
class Row:
    where: str
    cells: list[str]
    merged: Mapping[int, str] = field(default_factory=dict)
    """By column, the text of each merged cell that reaches down into this row."""


class CaseTable:
    def __init__(self, rows: Iterable[Row], input_column: str) -> None:
        self._input = fold(input_column)
        filled = (row for row in rows if any(map(str.strip, row.cells)))
        head = list(islice(filled, HEADER_ROWS))
        self.header = max(head, key=self._likeness, default=Row("", []))
        above = head.index(self.header) if head else 0
        self.likeness = (*self._likeness(self.header), -above)
        self.has_input = self._input in map(fold, self.header.cells)
        self._body = chain(head[above + 1 :], filled)

    def _likeness(self, row: Row) -> tuple[int, bool, int]:
        """How much the row looks like the header."""
        names = set(map(fold, row.cells)) - {""}
        known = names & {*FIELDS, self._input}
        # Width only picks the columns to list when none is known: data may be wider than a header.
        return len(known), self._input in known, 0 if known else min(len(names), 2)

    def records(self) -> Iterator[Record]:
        if not self.header.cells:
            return
        names = self._names()
        last = None
        for row in self._body:
            cells = list(map(_clean, row.cells))
            if fold(cells[0]) == names[0] and list(map(fold, cells[: len(names)])) == names:
                continue  # the header again, where two exports were joined
            _check_width(row, len(names))
            cells += [""] * (len(names) - len(cells))
            for column, text in row.merged.items():
                # A row with no input of its own is no new case, and a header's text is no value.
                if column < len(names) and names[column] not in (self._input, fold(text)):
                    cells[column] = _clean(text)
            last = row
            pairs = zip(names, cells, strict=False)
            yield Record(row.where, Columns(pair for pair in pairs if pair[0]))
        if last and _is_total(last):
            raise BadInput(f"{last.where} looks like a row of totals; delete it, or move it up")

    def _names(self) -> list[str]:
        if not self.has_input:
            raise no_column(self.header.where, self._input, filter(None, self.header.cells))
        names = list(map(fold, self.header.cells))
        while not names[-1]:
            names.pop()
        [(name, count)] = Counter(filter(None, names)).most_common(1)
        if count > 1:
            raise BadInput(f"{self.header.where}: {count} columns are called {name!r}; rename one")
        return names


def _clean(cell: str) -> str:
    return unicodedata.normalize("NFC", cell.strip())


def _check_width(row: Row, width: int) -> None:
    if stray := next((cell for cell in row.cells[width:] if cell.strip()), None):
        raise BadInput(
            f"{row.where}: {one_line(stray, 40)!r} lies beyond the last column; give its column "
            "a header, or put quotes around a value that holds the separator"
        )
    if len(row.cells) == 1 < width:
        raise BadInput(
            f"{row.where}: {one_line(row.cells[0], 40)!r} is one cell where the header has "
            f"{width}; use the header's separator, or delete the row"
        )


def _is_total(row: Row) -> bool:
    label, *rest = (cell for cell in map(fold, row.cells) if cell)
    if any(letter.isalpha() for cell in rest for letter in cell):
        return False
    # "Total: 60" with an answer beside it could be a case.
    return bool(_TOTAL.fullmatch(label) or (not rest and _COUNT.fullmatch(label)))
