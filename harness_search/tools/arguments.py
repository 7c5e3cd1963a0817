"""An argument as its tool reads it, so that two spellings of one value compare equal."""

from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from ipaddress import IPv6Address
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import AnyUrl, TypeAdapter

from harness_search.common.data import Json, as_text

_FORMATS = {
    "date-time": datetime,
    "date": date,
    "time": time,
    "duration": timedelta,
    "uuid": UUID,
    "uri": AnyUrl,
    "ipv6": IPv6Address,
    "path": PurePath,
}
_TYPES = {"integer": int, "number": Decimal, "boolean": bool}
_adapter = cache(TypeAdapter)


def as_read(parameters: Json, name: str, value: Any) -> Any:
    """A JSON value in the one spelling that its schema gives it, or else unchanged."""
    return _read(value, parameters.get("properties", {}).get(name), parameters.get("$defs", {}))


def _read(value: Any, schema: Any, definitions: Json) -> Any:
    if not isinstance(schema, dict):
        return value
    if isinstance(reference := schema.get("$ref"), str):
        return _read(value, definitions.get(reference.rpartition("/")[2]), definitions)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        is_decimal = {"type": "number"} in choices  # pydantic's is a number or its text
        if isinstance(value, str) and {"type": "string"} in choices and not is_decimal:
            return value
        readings = (_read(value, choice, definitions) for choice in choices)
        return next((reading for reading in readings if reading is not value), value)
    if isinstance(value, list) and schema.get("type") == "array":
        items = [_read(item, schema.get("items"), definitions) for item in value]
        is_set = schema.get("uniqueItems")
        return [v for _, v in sorted({as_text(i): i for i in items}.items())] if is_set else items
    if isinstance(value, dict) and schema.get("type") == "object":
        known, other = schema.get("properties", {}), schema.get("additionalProperties")
        full = {k: v["default"] for k, v in known.items() if isinstance(v, dict) and "default" in v}
        return {k: _read(v, known.get(k, other), definitions) for k, v in (full | value).items()}
    if kind := _FORMATS.get(str(schema.get("format"))) or _TYPES.get(str(schema.get("type"))):
        with suppress(ValueError, TypeError, OverflowError):
            read = _adapter(kind).validate_python(value)
            if isinstance(read, datetime) and read.tzinfo:
                read = read.astimezone(UTC)
            return read if kind in _TYPES.values() else str(read)
    return value
