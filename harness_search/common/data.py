"""The base of all validated data, and its content hash."""

import hashlib
import json
from typing import Any

from pydantic import BaseModel, ConfigDict
from pydantic_core import to_jsonable_python

from harness_search.common.json_form import JsonForm

type Json = dict[str, Any]


class Data(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True)


def plain(value: object) -> Any:
    """The value as JSON data. What has no JSON form becomes its text."""
    try:
        return JsonForm().of(value)
    except RecursionError:  # it holds itself
        return str(value)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(plain(value), ensure_ascii=False)


def digest(*values: object) -> str:
    """A hash of the content, whatever the order of dictionary keys."""
    try:
        text = json.dumps(values, sort_keys=True, default=_canonical)
    except (TypeError, ValueError):  # NaT, or keys that JSON cannot write or sort
        text = json.dumps(plain(values), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def _canonical(value: object) -> Any:
    """Stored runs hold these hashes, so this form stays as it is when `plain` changes."""
    if isinstance(value, set | frozenset):  # a set's order changes from one process to the next
        return sorted(map(digest, value))
    return to_jsonable_python(value, fallback=str, bytes_mode="base64")
