"""Grades an answer that is a JSON object, value by value."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any
from unicodedata import normalize

from harness_search.common.data import as_text
from harness_search.common.errors import BadInput, one_line
from harness_search.graders.values import check_tolerances, expected_of, from_cell, names
from harness_search.task.case import Case
from harness_search.task.exact import members, same
from harness_search.task.inputs.text_files import STRICT_JSON
from harness_search.task.score import Outcome, Score

_ABSENT = object()


@dataclass(frozen=True)
class _Check:
    name: str
    fault: str
    """Empty if the check passes."""
    weight: int = 1


@dataclass(frozen=True)
class JsonFields:
    """One check for each value in `case.expected`. Other fields of the answer are ignored."""

    fields: Sequence[str] = ()
    """Only these; "customer.name" reaches into an object, and "items.0" into a list."""
    _: KW_ONLY
    abs_tol: float = 0
    rel_tol: float = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "fields", names(self.fields))
        check_tolerances(self.abs_tol, self.rel_tol)

    def __call__(self, case: Case, outcome: Outcome) -> Score:
        expected = self._expected(case)
        answer = _object_in(outcome.answer)
        if answer is None:
            return Score(0, {"one JSON object": False}, "the answer is not one JSON object")
        checks = [
            check
            for field, wanted in expected.items()
            for check in self._checks(field, wanted, _at(answer, field))
        ]
        faults = {check.name: check.fault for check in checks if check.fault}
        return Score.of(
            {check.name: check.name not in faults for check in checks},
            {check.name: check.weight for check in checks},
            "; ".join(list(faults.values())[:20]),
        )

    def _checks(self, path: str, wanted: Any, given: Any) -> Iterator[_Check]:
        parts = _parts(wanted)
        if not parts:
            passed = given is not _ABSENT and same(wanted, given, self.abs_tol, self.rel_tol)
            yield _Check(
                path, "" if passed else f"{path} should be {one_line(as_text(wanted), 100)}"
            )
            return
        found = _parts(given) if isinstance(given, list) == isinstance(wanted, list | tuple) else {}
        for key, part in parts.items():
            yield from self._checks(f"{path}.{key}", part, found.get(key, _ABSENT))
        if extra := [key for key in found if key not in parts]:
            fault = f"{path} should not have {one_line(', '.join(extra), 100)}"
            yield _Check(f"nothing extra in {path}", fault, len(extra))

    def _expected(self, case: Case) -> dict[str, Any]:
        whole = from_cell(expected_of(case), case, '{"total": 12.5}')
        if not isinstance(whole, Mapping) or not whole:
            raise BadInput(f"case {case.id}: make `expected` a JSON object with at least one field")
        expected = {field: _at(whole, field) for field in self.fields or members(whole)}
        for field, value in expected.items():
            if value is _ABSENT:
                raise BadInput(f"case {case.id}: `expected` has no field {field!r}; add it")
        return expected


def _object_in(answer: str) -> Any:
    """Prose or a code fence may surround the object. Two objects are no answer."""
    try:
        return STRICT_JSON.decode(answer[answer.index("{") : answer.rindex("}") + 1])
    except (ValueError, RecursionError):
        return None


def _parts(value: Any) -> dict[str, Any]:
    """An object's members or a list's items, by their step in a path."""
    if isinstance(value, list | tuple):
        return {str(index): item for index, item in enumerate(value)}
    return members(value) if isinstance(value, Mapping) else {}


def _at(value: Any, path: str) -> Any:
    path = normalize("NFC", path)
    for step in [path] if path in _parts(value) else path.split("."):
        value = _parts(value).get(step, _ABSENT)
    return value
