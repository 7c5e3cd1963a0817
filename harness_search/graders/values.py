"""What the graders share: reading `case.expected`, and comparing JSON values."""

import math
from collections.abc import Iterable, Mapping
from contextlib import suppress
from decimal import Decimal
from typing import Any

from harness_search.core.case import Case
from harness_search.core.data import as_text, plain
from harness_search.core.errors import BadInput, one_line
from harness_search.inputs.text_files import STRICT_JSON


def expected_of(case: Case) -> Any:
    if case.expected is None:
        raise BadInput(f"case {case.id} has no `expected`, which its grader needs; add it")
    return case.expected


def from_cell(value: object, case: Case, example: str) -> Any:
    """JSON data, which a spreadsheet holds as text."""
    try:
        return STRICT_JSON.decode(value) if isinstance(value, str) else plain(value)
    except (ValueError, RecursionError) as error:
        raise BadInput(
            f"case {case.id}: {one_line(value, 60)!r} is not JSON ({error}); write it as {example}"
        ) from error


def names(given: str | Iterable[str]) -> tuple[str, ...]:
    """An option that takes names, in a form with a stable repr."""
    if isinstance(given, str):
        return (given,)
    return tuple(sorted(given) if isinstance(given, set | frozenset) else given)


def check_tolerances(*tolerances: float) -> None:
    if not all(isinstance(value, int | float) and 0 <= value < math.inf for value in tolerances):
        raise BadInput("abs_tol and rel_tol must be numbers of 0 or more")


def as_decimal(number: float | Decimal) -> Decimal:
    """Without a float's noise: 0.1 + 0.2 is 0.3."""
    return Decimal(f"{number:.15g}" if isinstance(number, float) else number)


def is_close(expected: Decimal, actual: Decimal, abs_tol: float, rel_tol: float) -> bool:
    if not (expected.is_finite() and actual.is_finite()):
        return False
    return abs(actual - expected) <= max(as_decimal(abs_tol), as_decimal(rel_tol) * abs(expected))


def same(expected: Any, actual: Any, abs_tol: float = 0, rel_tol: float = 0) -> bool:
    """Text is compared as `exact` does, and a number may come as text. "007" is not 7."""
    if isinstance(expected, Mapping):
        return (
            isinstance(actual, Mapping)
            and expected.keys() == actual.keys()
            and all(same(value, actual[key], abs_tol, rel_tol) for key, value in expected.items())
        )
    if isinstance(expected, list):
        return (
            isinstance(actual, list)
            and len(expected) == len(actual)
            and all(same(a, b, abs_tol, rel_tol) for a, b in zip(expected, actual, strict=True))
        )
    if expected is None or actual is None or isinstance(actual, list | Mapping):
        return expected is actual
    if isinstance(expected, int | float) and not isinstance(expected, bool):
        with suppress(ArithmeticError, TypeError, ValueError):
            close = is_close(as_decimal(expected), as_decimal(actual), abs_tol, rel_tol)
            return close and not isinstance(actual, bool)
    return as_text(expected).casefold().split() == as_text(actual).casefold().split()
