"""Turns any Python value into JSON data, with nothing left out."""

import sqlite3
import sys
from collections import UserString
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from contextlib import suppress
from dataclasses import fields, is_dataclass
from enum import Enum
from itertools import islice
from types import SimpleNamespace
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

MAX_ITEMS = 1_000_000
"""An iterator that yields more is taken to be endless."""
_EXPORTS = ("to_dicts", "to_pylist", "as_py", "to_list", "tolist", "to_dict")
"""The methods by which polars, Arrow, datasets, numpy and others give up their data."""


class JsonForm:
    """An object that does not show its data is a TypeError if `strict`, and else its `repr`."""

    def __init__(self, *, strict: bool = False) -> None:
        self._strict = strict

    def of(self, value: Any) -> Any:
        if value is None or type(value) in (str, int, float, bool):
            return value
        if type(value) is dict:  # the usual containers skip the tests below
            return self._object(value.items())
        if type(value) is list:
            return [self.of(item) for item in value]
        if isinstance(value, Enum):
            return self.of(value.value)
        if _is_missing(value):
            return None
        if isinstance(value, bytes | bytearray | memoryview):
            with suppress(UnicodeDecodeError):
                return bytes(value).decode()
            return to_jsonable_python(bytes(value), bytes_mode="base64")
        if hasattr(type(value), "__pydantic_serializer__"):  # it may have its own way to be written
            with suppress(ValueError, TypeError):  # pydantic cannot write NaT
                return to_jsonable_python(value, fallback=self.of, bytes_mode="base64")
        if isinstance(value, BaseModel):
            return self.of(value.model_dump(by_alias=True))
        if (pairs := _pairs(value)) is not None:
            return self._object(pairs)
        if _is_pandas(value, "DataFrame"):
            table = value if _is_numbered(value) else value.reset_index(allow_duplicates=True)
            rows = table.itertuples(index=False, name=None)
            return [self._object(zip(table.columns, row, strict=True)) for row in rows]
        if (items := self._items(value)) is not None:
            return [self.of(item) for item in items]
        return to_jsonable_python(value, fallback=self._other)

    def _object(self, pairs: Iterable[tuple[Any, Any]]) -> Any:
        """A list of pairs where names repeat, as the columns of a join may."""
        members = [(_name(key), self.of(value)) for key, value in pairs]
        named = dict(members)
        return named if len(named) == len(members) else [list(pair) for pair in members]

    def _items(self, value: Any) -> Iterable[Any] | None:
        if isinstance(value, Set):  # its own order changes from one process to the next
            with suppress(TypeError):
                return sorted(value)
            return sorted(value, key=repr)
        if isinstance(value, Iterator):
            if len(items := list(islice(value, MAX_ITEMS + 1))) > MAX_ITEMS:
                raise ValueError(f"it yields more than {MAX_ITEMS:,} items")
            return items
        is_list = isinstance(value, Sequence | ValuesView) and not isinstance(
            value, str | UserString
        )
        return value if is_list or (_is_numpy_time(value) and value.ndim) else None

    def _other(self, value: Any) -> Any:
        kind: Any = type(value)
        if _is_numpy_time(value):  # `tolist` would give a count of nanoseconds
            return None if str(value) == "NaT" else str(value)
        if export := next((name for name in _EXPORTS if hasattr(kind, name)), None):
            data = getattr(value, export)()
            return str(data) if type(data) is kind else self.of(data)
        if hasattr(value, "status_code") and hasattr(kind, "text"):  # of requests or httpx
            return self.of({"status_code": value.status_code, "text": value.text})
        text = str(value)
        if kind.__str__ is not object.__str__ or not text.startswith("<"):
            return text
        if kind.__repr__ is object.__repr__ and (attributes := _attributes(value)):
            return self.of(attributes)
        if self._strict:
            raise TypeError(f"an object of type {kind.__name__} does not show its data")
        return text


def _pairs(value: Any) -> Iterable[tuple[Any, Any]] | None:
    """The names and values of a mapping or a record."""
    if isinstance(value, Mapping) or (_is_pandas(value, "Series") and not _is_numbered(value)):
        return list(value.items())
    if isinstance(value, sqlite3.Row):
        return zip(value.keys(), value, strict=True)
    if isinstance(value, SimpleNamespace):
        return vars(value).items()
    if is_dataclass(value) and not isinstance(value, type):
        return [(field.name, getattr(value, field.name)) for field in fields(value)]
    if isinstance(value, Sequence) and hasattr(type(value), "_mapping"):  # SQLAlchemy's Row
        return zip(value._fields, value, strict=True)  # type: ignore[attr-defined]
    return None


def _attributes(value: object) -> dict[str, Any]:
    """All of an object's attributes, or none if some are private."""
    state = object.__getstate__(value) if not isinstance(value, Iterable) else None
    parts = state if isinstance(state, tuple) else [state]  # its `__dict__`, then its slots
    found = {name: one for part in parts if isinstance(part, dict) for name, one in part.items()}
    return {} if any(name.startswith("_") for name in found) else found


def _name(key: Any) -> str:
    if type(key) is not str:
        with suppress(ValueError, TypeError):
            return str(next(iter(to_jsonable_python({key: None}, fallback=str))))
    return str(key)


# A value of pandas' can exist only once pandas is loaded, so it is not imported here.
def _is_pandas(value: object, kind: str) -> bool:
    return isinstance(value, getattr(sys.modules.get("pandas"), kind, ()))


def _is_missing(value: object) -> bool:
    return type(value).__name__ in ("NaTType", "NAType")


def _is_numbered(table: Any) -> bool:
    """Its index only counts the rows, and so holds no data."""
    return table.index.name is None and list(table.index) == list(range(len(table)))


def _is_numpy_time(value: Any) -> bool:
    dtype = getattr(value, "dtype", None) if type(value).__module__ == "numpy" else None
    return dtype is not None and dtype.kind in "mM"
