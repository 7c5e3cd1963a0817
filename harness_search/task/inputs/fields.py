"""The columns that a case has a field for."""

import unicodedata
from collections.abc import Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from harness_search.common.data import Json, as_text
from harness_search.common.errors import BadInput, one_line
from harness_search.task.case import Case, Split
from harness_search.task.inputs.cells import as_builtin, is_blank
from harness_search.task.inputs.messages import messages_in
from harness_search.task.inputs.record import FIELDS, Columns, Record, fold, no_column, split_named


def fields_of(record: Record, columns: Mapping[str, str]) -> tuple[Json, Json]:
    """A case's own fields, and the other columns."""
    row = record.value
    if isinstance(row, Case):
        kind = Columns if isinstance(row.data, Columns) else dict
        return {name: getattr(row, name) for name in FIELDS}, kind(row.data)
    if not isinstance(row, Mapping):
        if messages_in(row):
            return {}, {"messages": row}
        raise BadInput(
            f"{record.where}: this {type(row).__name__} is no case; "
            'write an object such as {"input": "...", "expected": "..."}'
        )
    spellings = {fold(key): key for key in row}
    keys = {}
    for field in FIELDS:
        column = columns.get(field, field)
        if fold(column) in spellings:
            exactly = column in row and not isinstance(row, Columns)
            keys[field] = column if exactly else spellings[fold(column)]
        elif columns.get(field):
            raise no_column(record.where, column, row, field)
    others = ((str(key), value) for key, value in row.items() if key not in keys.values())
    data = Columns(others) if isinstance(row, Columns) else dict(others)
    return {field: row[key] for field, key in keys.items()}, data


def field_text(value: object, field: str, where: str) -> str:
    try:
        text = value if isinstance(value, str) else as_text(to_jsonable_python(as_builtin(value)))
    except ValueError as error:
        raise BadInput(f"{where}: `{field}` has no JSON form; give it as text") from error
    return unicodedata.normalize("NFC", text)


def label(value: Any, field: str, where: str) -> str:
    value = as_builtin(value)
    if isinstance(value, float) and value.is_integer():  # pandas, for a column with gaps
        value = int(value)
    return "" if is_blank(value) else field_text(value, field, where).strip()


def split_of(value: object, where: str) -> Split | None:
    if is_blank(value):
        return None
    if split := split_named(value):
        return split
    raise BadInput(
        f"{where}: {one_line(value, 40)!r} is no split; write train, val or test, or leave it empty"
    )
