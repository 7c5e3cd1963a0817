"""Grades an answer that is a JSON object, field by field."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from harness_search.core.case import Case
from harness_search.core.data import as_text
from harness_search.core.errors import BadInput, one_line
from harness_search.core.exact import same
from harness_search.core.score import Outcome, Score
from harness_search.graders.values import check_tolerances, expected_of, from_cell, names
from harness_search.inputs.text_files import STRICT_JSON

_ABSENT = object()


@dataclass(frozen=True)
class JsonFields:
    """One check for each field of `case.expected`. Other fields of the answer are ignored."""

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
        checks, faults = {}, []
        for field, wanted in expected.items():
            given = _at(answer, field)
            checks[field] = given is not _ABSENT and same(wanted, given, self.abs_tol, self.rel_tol)
            if not checks[field]:
                faults.append(f"{field} should be {one_line(as_text(wanted), 100)}")
        return Score.of(checks, feedback="; ".join(faults))

    def _expected(self, case: Case) -> dict[str, Any]:
        whole = from_cell(expected_of(case), case, '{"total": 12.5}')
        if not isinstance(whole, dict) or not whole:
            raise BadInput(f"case {case.id}: make `expected` a JSON object with at least one field")
        expected = {field: _at(whole, field) for field in self.fields or whole}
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


def _at(value: Any, path: str) -> Any:
    if isinstance(value, dict) and path in value:
        return value[path]
    for step in path.split("."):
        if isinstance(value, list):
            value = {str(index): item for index, item in enumerate(value)}
        value = value.get(step, _ABSENT) if isinstance(value, dict) else _ABSENT
    return value
