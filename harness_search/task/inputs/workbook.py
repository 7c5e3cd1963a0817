"""Excel workbooks. A cell becomes the text that was typed into it."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import openpyxl
from openpyxl.utils import range_boundaries
from openpyxl.utils.escape import unescape

from harness_search.common.errors import BadInput
from harness_search.common.limits import check_file_size
from harness_search.task.inputs.record import Record, fold, joined_splits, listed, split_named
from harness_search.task.inputs.tables import CaseTable, Row

_DIGITS = 15
"""All that Excel keeps of a number."""
_LAST_ROW = 2**20
_MERGE = re.compile(rb"""<(?:\w+:)?mergeCell\s+ref=["']([A-Z]+\d+:[A-Z]+\d+)""")


def read_workbook(path: Path, input_column: str, sheet: str | None) -> Iterator[Record]:
    with ZipFile(path) as archive:
        check_file_size(sum(part.file_size for part in archive.infolist()), f"{path}, unpacked,")
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # of styles, which are not read
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=True)) as book:
            chosen = [
                page
                for page in book.worksheets
                if (fold(page.title) == fold(sheet) if sheet else page.sheet_state == "visible")
            ]
            if not chosen:
                raise BadInput(f"{path}: choose ?sheet=NAME from {listed(book.sheetnames)}")
            tables = {page.title: CaseTable(_rows(path, page), input_column) for page in chosen}
            yield from _records(path, tables)


def _records(path: Path, tables: dict[str, CaseTable]) -> Iterator[Record]:
    parts = {name: table.records() for name, table in tables.items() if table.has_input}
    if not parts:  # the likeliest sheet says what it lacks
        return max(tables.values(), key=lambda table: table.likeness).records()
    if len(parts) > 1 and not all(map(split_named, parts)):
        raise BadInput(
            f"{path}: the sheets {listed(parts)} all hold cases; keep one, choose one with "
            "?sheet=NAME after the path, or call them train, val and test"
        )
    return joined_splits(parts, str(path))


def _rows(path: Path, page: Any) -> Iterator[Row]:
    page.reset_dimensions()  # some programs write a wrong size, which would cut rows off
    merges = _merges(page)
    above: dict[int, tuple[str, int]] = {}  # by column, a merged cell's text and last row
    for number, cells in enumerate(page.iter_rows(), 1):
        where = f"{path}, sheet {page.title!r}, row {number}"
        if number > _LAST_ROW:
            raise BadInput(f"{where}: past a sheet's last row; save the file again")
        # A sheet leaves out a row's empty last cells, so a lone cell is no sign of a fault.
        texts = [*(_text(cell, where) for cell in cells), ""]
        above = {column: cell for column, cell in above.items() if number <= cell[1]}
        yield Row(where, texts, {column: text for column, (text, _) in above.items()})
        above |= {c: (texts[c], last) for c, last in merges.get(number, ()) if c < len(texts)}


def _merges(page: Any) -> dict[int, list[tuple[int, int]]]:
    """By its first row, each merged cell's column (from 0) and last row."""
    merges = defaultdict(list)
    with page._get_source() as source:  # openpyxl's streaming reader does not offer them
        for cells in _MERGE.findall(source.read()):
            column, first, _, last = (n or 0 for n in range_boundaries(cells.decode()))
            merges[first].append((column - 1, last))
    return merges


def _text(cell: Any, where: str) -> str:
    value = cell.value
    if value is None:
        return ""
    if cell.data_type == "e":
        raise BadInput(f"{where}: {cell.coordinate} holds the error {value}; fix or clear it")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        if abs(value) >= 10**_DIGITS:
            raise BadInput(
                f"{where}: {cell.coordinate} is a number of more than {_DIGITS} digits, which "
                "Excel rounds; format the column as text and enter it again"
            )
        return _number(value, cell.number_format)
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return unescape(str(value)).replace("\r\n", "\n")


def _number(value: float, number_format: str) -> str:
    """Keep the zeros and the percent sign of formats such as 000, 0.00 and 0%. Never round."""
    shown = re.fullmatch(r"(?:#,##)?(0+)(?:\.(0+))?(%?)", number_format or "")
    zeros, decimals, percent = shown.groups("") if shown else ("", "", "")
    number = Decimal(f"{abs(value):.{_DIGITS}g}").scaleb(2 if percent else 0)
    whole, _, fraction = f"{number:f}".partition(".")
    digits = f"{whole.zfill(len(zeros))}.{fraction.ljust(len(decimals), '0')}".rstrip(".")
    return f"{'-' if value < 0 else ''}{digits}{percent}"
