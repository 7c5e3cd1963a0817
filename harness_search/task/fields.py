"""Compares a JSON object with the expected one, value by value and at every depth."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from harness_search.common.data import as_text
from harness_search.common.errors import one_line
from harness_search.task.exact import members, same
from harness_search.task.score import Score

ABSENT = object()


@dataclass(frozen=True)
class _Check:
    name: str
    fault: str
    """Empty if the check passes."""
    weight: int = 1


def score_fields(
    fields: Mapping[str, tuple[Any, Any]], abs_tol: float = 0, rel_tol: float = 0
) -> Score:
    """Each field has what is wanted and what was given. Each value within is one check."""
    checks = [
        check
        for field, (wanted, given) in fields.items()
        for check in _checks(field, wanted, given, abs_tol, rel_tol)
    ]
    faults = {check.name: check.fault for check in checks if check.fault}
    return Score.of(
        {check.name: check.name not in faults for check in checks},
        {check.name: check.weight for check in checks},
        "; ".join(list(faults.values())[:20]),
    )


def parts_of(value: Any) -> dict[str, Any]:
    """An object's members or a list's items, by their step in a path."""
    if isinstance(value, list | tuple):
        return {str(index): item for index, item in enumerate(value)}
    return members(value) if isinstance(value, Mapping) else {}


def _checks(path: str, wanted: Any, given: Any, abs_tol: float, rel_tol: float) -> Iterator[_Check]:
    parts = parts_of(wanted)
    if not parts:
        passed = given is not ABSENT and same(wanted, given, abs_tol, rel_tol)
        yield _Check(path, "" if passed else f"{path} should be {one_line(as_text(wanted), 100)}")
        return
    found = parts_of(given) if isinstance(given, list) == isinstance(wanted, list | tuple) else {}
    for key, part in parts.items():
        yield from _checks(f"{path}.{key}", part, found.get(key, ABSENT), abs_tol, rel_tol)
    if extra := [key for key in found if key not in parts]:
        fault = f"{path} should not have {one_line(', '.join(extra), 100)}"
        yield _Check(f"nothing extra in {path}", fault, len(extra))
