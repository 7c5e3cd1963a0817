"""The base of all validated data, and its content hash."""

import hashlib
import json
from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_jsonable_python

type Json = dict[str, Any]


class Data(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


def plain(value: object) -> Any:
    """The value as JSON data. What has no JSON form becomes its text."""
    return to_jsonable_python(value, fallback=str, bytes_mode="base64")


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(plain(value), ensure_ascii=False)


def digest(*values: object) -> str:
    """A hash of the content, whatever the order of dictionary keys."""
    text = json.dumps(values, sort_keys=True, default=_canonical)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _canonical(value: object) -> Any:
    # A set's order changes from one process to the next.
    return sorted(map(digest, value)) if isinstance(value, set | frozenset) else plain(value)
