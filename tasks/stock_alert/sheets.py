"""The spreadsheet service's working tools."""

import re
from typing import Annotated, Any

from pydantic import Field

import harness_search as hs

from .world import Spreadsheet, World

MAX_ROWS = 2000
MAX_COLUMNS = 26
_RANGE = re.compile(r"(?:.*!)?([A-Z]?)(\d{0,7})(?::([A-Z]?)(\d{0,7}))?", re.ASCII)

Cells = list[list[str | int | float | None]]


@hs.tool(side_effects=False)
def list_spreadsheets(state: World) -> list[dict[str, str]]:
    """List the spreadsheets in the team's drive."""
    return [{"id": book.id, "title": book.title, "url": book.url} for book in state.spreadsheets]


@hs.tool(side_effects=False)
def list_sheets(state: World, spreadsheet_id: str) -> list[str]:
    """List the names of a spreadsheet's sheets."""
    return list(_spreadsheet(state, spreadsheet_id).sheets)


@hs.tool(side_effects=False)
def get_sheet_data(state: World, spreadsheet_id: str, sheet: str, range: str = "") -> Any:
    """Read the values in a sheet.

    Args:
        range: Cells in A1 notation, such as A1:C10. The default is the whole sheet.
    """
    rows, columns = _area(range or "A:Z")
    return {"values": [row[columns] for row in _grid(state, spreadsheet_id, sheet)[rows]]}


@hs.tool(side_effects=False)
def update_cells(state: World, spreadsheet_id: str, sheet: str, range: str, data: Cells) -> Any:
    """Write values to cells.

    Args:
        range: Cells in A1 notation, such as A1:C10.
        data: The values, as a list of rows.
    """
    return {"updated_cells": _write(_grid(state, spreadsheet_id, sheet), range, data)}


@hs.tool(side_effects=False)
def batch_update_cells(
    state: World, spreadsheet_id: str, sheet: str, ranges: dict[str, Cells]
) -> Any:
    """Write values to several ranges of one sheet.

    Args:
        ranges: For each range in A1 notation, its values as a list of rows.
    """
    grid = _grid(state, spreadsheet_id, sheet)
    draft = [list(row) for row in grid]  # one bad range leaves the sheet as it was
    updated = sum(_write(draft, area, data) for area, data in ranges.items())
    grid[:] = draft
    return {"updated_cells": updated}


@hs.tool(side_effects=False)
def add_rows(
    state: World,
    spreadsheet_id: str,
    sheet: str,
    count: Annotated[int, Field(ge=1)],
    start_row: Annotated[int, Field(ge=0)] | None = None,
) -> Any:
    """Add rows to a sheet.

    Args:
        start_row: Where to add them, counted from 0. The default is the end.
    """
    grid = _grid(state, spreadsheet_id, sheet)
    if len(grid) + count > MAX_ROWS:
        raise hs.ToolError(f"A sheet holds at most {MAX_ROWS} rows.")
    position = len(grid) if start_row is None else start_row
    grid[position:position] = [[] for _ in range(count)]
    return {"added_rows": count}


def _spreadsheet(state: World, spreadsheet_id: str) -> Spreadsheet:
    for book in state.spreadsheets:
        if book.id == spreadsheet_id:
            return book
    raise hs.ToolError(f"No spreadsheet has the ID {spreadsheet_id!r}.")


def _grid(state: World, spreadsheet_id: str, sheet: str) -> list[list[str]]:
    sheets = _spreadsheet(state, spreadsheet_id).sheets
    if sheet not in sheets:
        raise hs.ToolError(f"The spreadsheet has no sheet called {sheet!r}.")
    return sheets[sheet]


def _area(text: str) -> tuple[slice, slice]:
    """The rows and columns of a range such as B2, A2:H9, A2:H or 2:9."""
    match = _RANGE.fullmatch(text.strip().upper())
    if not match or not (match[1] or match[2]):
        raise hs.ToolError(f"Unable to parse the range {text!r}.")
    left, top = match[1], match[2]
    right, bottom = (left, top) if match[3] is None else (match[3], match[4])
    rows = slice(int(top or 1) - 1, min(int(bottom or MAX_ROWS), MAX_ROWS))
    columns = slice(ord(left or "A") - ord("A"), ord(right or "Z") - ord("A") + 1)
    if not 0 <= rows.start < rows.stop or columns.start >= columns.stop:
        raise hs.ToolError(f"The range {text!r} is empty or outside A1:Z{MAX_ROWS}.")
    return rows, columns


def _write(grid: list[list[str]], area: str, data: Cells) -> int:
    rows, columns = _area(area)
    # A single cell is the corner to start from.
    bottom, right = (rows.stop, columns.stop) if ":" in area else (MAX_ROWS, MAX_COLUMNS)
    width = max(map(len, data), default=0)
    if rows.start + len(data) > bottom or columns.start + width > right:
        raise hs.ToolError(f"{len(data)} rows of {width} values do not fit the range {area}.")
    grid.extend([] for _ in range(rows.start + len(data) - len(grid)))
    for row, values in zip(grid[rows.start :], data, strict=False):
        end = columns.start + len(values)
        row.extend([""] * (end - len(row)))
        row[columns.start : end] = ["" if value is None else str(value) for value in values]
    return sum(map(len, data))


TOOLS = (list_spreadsheets, list_sheets, get_sheet_data, update_cells, batch_update_cells, add_rows)
