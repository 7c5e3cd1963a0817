"""Values as pandas and numpy hand them over."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

from harness_search.common.limits import MAX_DEPTH


def as_builtin(value: Any, depth: int = MAX_DEPTH) -> Any:
    """With lists for arrays, Python's numbers for numpy's, and None for NaT and NA."""
    if type(value).__name__ in ("NaTType", "NAType"):
        return None
    if type(value).__module__ == "numpy" and hasattr(value, "dtype"):
        # Python's times have no nanoseconds, and would come as whole numbers.
        value = value.astype(value.dtype.str.replace("[ns]", "[us]")).tolist()
    if depth and isinstance(value, Mapping):
        return {key: as_builtin(item, depth - 1) for key, item in value.items()}
    if depth and isinstance(value, list | tuple):
        items = [as_builtin(item, depth - 1) for item in value]
        return items if isinstance(value, list) else tuple(items)
    return value


def is_blank(value: object) -> bool:
    value = as_builtin(value, depth=0)
    if isinstance(value, str):
        return not value.strip()
    return value is None or (isinstance(value, float | Decimal) and Decimal(value).is_nan())
