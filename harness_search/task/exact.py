"""The default grader, and the comparison of values that the other graders share."""

import json
import re
import unicodedata
from array import array
from collections.abc import Mapping, Set
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

from harness_search.common.data import as_text, plain
from harness_search.task.case import Case
from harness_search.task.score import Outcome

_NUMBER = re.compile(r"[-+]?(?!0\d)(\d++\.?\d*+|\.\d++)([eE][-+]?\d{1,4})?")


def exact(case: Case, outcome: Outcome) -> bool:
    """The default grader: the answer is `case.expected`, but for letter case and spacing."""
    return is_expected(case.expected, outcome.answer)


def is_expected(expected: Any, answer: str) -> bool:
    if folded(answer) == folded(as_text(expected)) or same(expected, answer, strict=True):
        return True
    if isinstance(expected, str):
        return False
    try:
        return same(expected, json.loads(answer), strict=True)
    except (ValueError, RecursionError):
        return False


def folded(text: str) -> str:
    """The text without its letter case, its spacing, and the way its accents are encoded."""
    caseless = unicodedata.normalize("NFD", text).casefold()
    return " ".join(unicodedata.normalize("NFD", caseless).split())


def same(
    expected: Any, actual: Any, abs_tol: float = 0, rel_tol: float = 0, *, strict: bool = False
) -> bool:
    """Whether the JSON value `actual` states `expected`, which may be of any type.

    Unless `strict`, a number or a bool may come as text. "007" is never 7, nor true 1.
    """

    def inner(wanted: Any, given: Any) -> bool:
        return same(wanted, given, abs_tol, rel_tol, strict=strict)

    if isinstance(expected, Mapping):
        if not isinstance(actual, Mapping):
            return False
        wanted, given = members(expected), members(actual)
        return wanted.keys() == given.keys() and all(inner(wanted[k], given[k]) for k in wanted)
    if isinstance(expected, list | tuple | Set):
        if not isinstance(actual, list) or len(expected) != len(actual):
            return False
        if isinstance(expected, Set):
            fits = [[inner(wanted, given) for given in actual] for wanted in expected]
            return all(map(any, fits)) and all(map(any, zip(*fits, strict=True)))
        return all(map(inner, expected, actual))
    stated = plain(expected)
    if isinstance(stated, list | dict):
        return inner(stated, actual)
    if stated is None or actual is None or isinstance(actual, list | Mapping):
        return stated is actual
    is_text = isinstance(actual, str)
    wanted_number = as_number(expected)
    if wanted_number is not None and (not strict or isinstance(stated, str) or not is_text):
        number = _parsed(actual) if is_text else as_number(actual)
        if number is not None and is_close(wanted_number, number, abs_tol, rel_tol):
            return True
    if strict and isinstance(stated, str) != is_text:
        return False
    return folded(as_text(actual)) in _spellings(expected) or _same_time(expected, actual)


def members(value: Mapping[Any, Any]) -> dict[str, Any]:
    """An object's members under their keys as JSON writes them, in one Unicode form."""
    keys = (next(iter(plain({key: None}))) for key in value)
    return {unicodedata.normalize("NFC", k): v for k, v in zip(keys, value.values(), strict=True)}


def as_number(value: Any) -> float | Decimal | None:
    """The value if it is a number, of Python's or numpy's. A bool is none."""
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        return None
    if isinstance(value, Decimal):
        return value
    return int(value) if isinstance(value, Integral) else float(value)


def is_close(
    expected: float | Decimal, actual: float | Decimal, abs_tol: float, rel_tol: float
) -> bool:
    wanted, given = _decimal(expected), _decimal(actual)
    if not (wanted.is_finite() and given.is_finite()):
        return False
    if given in (wanted, Decimal(str(expected))) or expected == actual:
        return True
    return abs(given - wanted) <= max(_decimal(abs_tol), _decimal(rel_tol) * abs(wanted))


def _decimal(number: float | Decimal) -> Decimal:
    """Without a float's noise: 0.1 + 0.2 is 0.3, and so is a 32-bit 0.3 from a Parquet file."""
    if not isinstance(number, float):
        return Decimal(number)
    if abs(number) < 1e12:
        if (short := f"{number:.12g}") == f"{number:.15g}":
            return Decimal(short)
        for short in (f"{number:.{digits}g}" for digits in (6, 7, 8)):
            if array("f", [float(short)])[0] == number:
                return Decimal(short)
    return Decimal(str(number))


def _parsed(text: str) -> Decimal | None:
    return Decimal(text) if _NUMBER.fullmatch(text.strip()) else None


def _spellings(value: object) -> set[str]:
    """As JSON writes it and as Python prints it, which differ for a time or a duration."""
    return {folded(as_text(plain(value))), folded(str(value))}


def _same_time(expected: object, actual: object) -> bool:
    """In any ISO 8601 form. A column of dates often holds midnights."""
    if isinstance(expected, datetime | time) and isinstance(actual, str):
        kind = datetime if isinstance(expected, datetime) else time
        with suppress(ValueError):
            return kind.fromisoformat(actual.strip()) == expected
    return False
