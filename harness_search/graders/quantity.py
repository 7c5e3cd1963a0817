"""Grades an answer that is one number."""

import re
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from harness_search.common.errors import BadInput, one_line
from harness_search.graders.numbers import Number, numbers_in
from harness_search.graders.units import agree
from harness_search.graders.values import check_tolerances, expected_of
from harness_search.task.case import Case, named
from harness_search.task.exact import as_number, is_close
from harness_search.task.score import Outcome, Score

_ANSWER_LINE = re.compile(
    r"^[ *#]*+(?:final )?answer\**:\**+\s*+(.+)$", re.IGNORECASE | re.MULTILINE
)


@dataclass(frozen=True, kw_only=True)
class Numeric:
    """The answer states the expected number and no other, and no unit that contradicts its own.

    Where it has lines that begin with "Answer:", only those are read.
    """

    abs_tol: float = 0
    rel_tol: float = 0
    """A share of the expected number. The larger tolerance applies."""
    decimal: Literal[".", ","] = "."

    def __post_init__(self) -> None:
        check_tolerances(self.abs_tol, self.rel_tol)
        if self.decimal not in (".", ","):
            raise BadInput('the decimal sign of numeric() is "." or ","')

    def __call__(self, case: Case, outcome: Outcome) -> Score:
        expected = self._expected(case)
        *earlier, last = _ANSWER_LINE.findall(outcome.answer) or [outcome.answer]
        found = numbers_in(last, self.decimal)
        if found:  # else the final answer has no number, whatever came before
            found += numbers_in("\n".join(earlier), self.decimal)
        if found and all(self._fits(expected, number) for number in found):
            return Score(1, {"one number": True, "right number": True})
        stated = one_line(", ".join(map(_show, found)) or "no number", 100)
        checks = {"one number": len(set(found)) == 1, "right number": False}
        return Score(0, checks, f"expected {_show(expected)} alone; the answer has {stated}")

    def _fits(self, expected: Number, given: Number) -> bool:
        if (expected.is_ambiguous or given.is_ambiguous) and expected.letter != given.letter:
            return False
        if not agree(expected.unit, given.unit):
            return False
        return is_close(expected.value, given.value, self.abs_tol, self.rel_tol)

    def _expected(self, case: Case) -> Number:
        value = expected_of(case)
        found = []
        if isinstance(value, str):
            # A spreadsheet's number cell has a point in any language, so 1.234 may be either.
            if not (self.decimal == "," and re.fullmatch(r"-?[1-9]\d{0,2}\.\d{3}", value)):
                found = numbers_in(value, self.decimal)
        elif (number := as_number(value)) is not None:
            found = [Number(number)]
        if len(set(found)) != 1 or not Decimal(found[0].value).is_finite():
            raise BadInput(
                f"case {named(case)}: `expected` is {one_line(value, 60)!r}, which is not "
                f"clearly one number with {self.decimal!r} as its decimal sign; write it in digits "
                "without thousands separators, or set numeric(decimal=...)"
            )
        return found[0]


def _show(number: Number) -> str:
    if Decimal(number.value).is_nan():
        return "a number that is not plainly stated"
    return (
        f"{number.value} {number.letter or number.unit}".strip()
        + " (a unit or a scale?)" * number.is_ambiguous
    )
