"""Grades an answer that is a JSON object, value by value."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any
from unicodedata import normalize

from harness_search.common.errors import BadInput
from harness_search.graders.values import check_tolerances, expected_of, from_cell, names
from harness_search.task.case import Case, named
from harness_search.task.exact import members
from harness_search.task.fields import ABSENT, parts_of, score_fields
from harness_search.task.inputs.text_files import STRICT_JSON
from harness_search.task.score import Outcome, Score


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
        fields = {field: (wanted, _at(answer, field)) for field, wanted in expected.items()}
        return score_fields(fields, self.abs_tol, self.rel_tol)

    def _expected(self, case: Case) -> dict[str, Any]:
        whole = from_cell(expected_of(case), case, '{"total": 12.5}')
        if not isinstance(whole, Mapping) or not whole:
            raise BadInput(
                f"case {named(case)}: make `expected` a JSON object with at least one field"
            )
        expected = {field: _at(whole, field) for field in self.fields or members(whole)}
        for field, value in expected.items():
            if value is ABSENT:
                raise BadInput(f"case {named(case)}: `expected` has no field {field!r}; add it")
        return expected


def _object_in(answer: str) -> Any:
    """Prose or a code fence may surround the object. Two objects are no answer."""
    try:
        return STRICT_JSON.decode(answer[answer.index("{") : answer.rindex("}") + 1])
    except (ValueError, RecursionError):
        return None


def _at(value: Any, path: str) -> Any:
    path = normalize("NFC", path)
    for step in [path] if path in parts_of(value) else path.split("."):
        value = parts_of(value).get(step, ABSENT)
    return value
