"""Compares the files that the agent left with the right answers."""

import csv
import io
import json
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import harness_search as hs

from . import answers
from .templates import Extra
from .world import GROUPS, World

TOLERANCES = (0.0051, 0.0051, 0.0051, 0.011)
MAX_BYTES = 1_000_000
"""Of a file, and of a workbook once unpacked. A right one has a few thousand."""
_MAX_CELLS_EACH_WAY = 100


def grade(case: hs.Case, outcome: hs.Outcome) -> hs.Score:
    world: World = outcome.state
    checks = {"table": _table_is_right(world, _read(outcome.workspace, world.template.report))}
    for extra in world.template.extras:
        text = _read(outcome.workspace, f"{extra}.txt").decode("utf-8-sig", "replace")
        checks[extra] = _names_are_right(world, extra, text)
    failed = ", ".join(name for name, passed in checks.items() if not passed)
    return hs.Score.of(checks, {"table": 2}, failed and f"Failed: {failed}")


def _read(workspace: Path, name: str) -> bytes:
    """Nothing, for a file that is missing, linked or too large."""
    try:
        file = hs.Workspace.file(workspace, name)
    except hs.ToolError:
        return b""
    sound = not (workspace / name).is_symlink() and file.stat().st_size <= MAX_BYTES
    return file.read_bytes() if sound else b""


def _table_is_right(world: World, content: bytes) -> bool:
    columns = [_key(column) for column in world.template.columns]
    parse = {"xlsx": _xlsx_records, "csv": _csv_records, "json": _json_records}
    try:
        records = parse[world.template.format](content)
        rows = [_figures(record, columns) for record in records]
    except Exception:  # the parsers raise a dozen kinds, and each means a malformed file
        return False
    right = {_key(group): figures for group, figures in answers.table(world).items()}
    return sorted(group for group, _ in rows) == sorted(right) and all(
        abs(given - figure) <= tolerance
        for group, figures in rows
        for given, figure, tolerance in zip(figures, right[group], TOLERANCES, strict=True)
    )


def _names_are_right(world: World, extra: Extra, text: str) -> bool:
    right = answers.names(world, extra)
    if extra == "summary":
        # Another group's name counts only with its capital: "research" is also a plain word.
        return right == {
            name
            for name in GROUPS[world.template.group]
            if re.search(rf"\b{name}s?\b", text, re.IGNORECASE if name in right else 0)
        }
    listed = {_key(line.lstrip("-*•0123456789.) ")) for line in text.splitlines() if line.strip()}
    return listed == set(map(_key, right))


type _Record = Sequence[tuple[Any, Any]]
"""A row as pairs of column and value, in which a repeated column still shows."""


def _figures(record: _Record, columns: list[str]) -> tuple[str, list[float]]:
    if sorted(_key(column) for column, _ in record) != sorted(columns):
        raise ValueError("wrong columns")
    cells = {_key(column): str(value) for column, value in record}
    return _key(cells[columns[0]]), [float(cells[column]) for column in columns[1:]]


def _key(name: object) -> str:
    return re.sub(r"[\s_-]", "", str(name)).casefold()


def _json_records(content: bytes) -> list[_Record]:
    return list(json.loads(content, object_pairs_hook=tuple))


def _csv_records(content: bytes) -> list[_Record]:
    return _records(list(csv.reader(io.StringIO(content.decode("utf-8-sig"), newline=""))))


def _xlsx_records(content: bytes) -> list[_Record]:
    import openpyxl

    if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MAX_BYTES:
        raise ValueError("too large")
    sheet = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True).worksheets[
        0
    ]
    size = _MAX_CELLS_EACH_WAY  # one far-off cell would stand for billions of empty ones
    return _records(list(sheet.iter_rows(max_row=size, max_col=size, values_only=True)))


def _records(rows: Sequence[Sequence[Any]]) -> list[_Record]:
    blank = (None, "")
    header, *body = (row for row in rows if any(cell not in blank for cell in row))
    pairs = (zip(header, row, strict=True) for row in body)
    return [[pair for pair in row if any(cell not in blank for cell in pair)] for row in pairs]
