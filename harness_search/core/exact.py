"""The default grader, and the comparison of values that the other graders share."""

import json
import re
import unicodedata
from collections.abc import Mapping, Set
from contextlib import suppress
from datetime import datetime, time
from decimal import Decimal
from typing import Any

from harness_search.core.case import Case
from harness_search.core.data import as_text, plain
from harness_search.core.score import Outcome

_NUMBER = re.compile(r"[-+]?(?!0\d)(\d++\.?\d*+|\.\d++)([eE][-+]?\d{1,4})?")


def exact(case: Case, outcome: Outcome) -> bool:
    """The default grader: the answer is `case.expected`, but for letter case and spacing."""
    expected, answer = case.expected, outcome.answer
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
    if is_number(expected) and (is_number(actual) or not strict or isinstance(stated, str)):
        number = _number(actual)
        if number is not None and is_close(expected, number, abs_tol, rel_tol):
            return True
    if strict and isinstance(stated, str) != isinstance(actual, str):
        return False
    return folded(as_text(actual)) in _spellings(expected) or _same_time(expected, actual)


def members(value: Mapping[Any, Any]) -> dict[str, Any]:
    """An object's members under their keys as JSON writes them, in one Unicode form."""
    keys = (next(iter(plain({key: None}))) for key in value)
    return {unicodedata.normalize("NFC", k): v for k, v in zip(keys, value.values(), strict=True)}


def is_number(value: object) -> bool:
    return isinstance(value, int | float | Decimal) and not isinstance(value, bool)


def is_close(
    expected: float | Decimal, actual: float | Decimal, abs_tol: float, rel_tol: float
) -> bool:
    if not (as_decimal(expected).is_finite() and as_decimal(actual).is_finite()):
        return False
    wanted, given = as_decimal(expected), as_decimal(actual)
    if given in (wanted, Decimal(str(expected))):
        return True
    return abs(given - wanted) <= max(as_decimal(abs_tol), as_decimal(rel_tol) * abs(wanted))


def as_decimal(number: float | Decimal) -> Decimal:
    """Without a float's noise: 0.1 + 0.2 is 0.3. A number that needs all its digits keeps them."""
    if not isinstance(number, float):
        return Decimal(number)
    short = f"{number:.12g}"
    is_noisy = abs(number) < 1e12 and short == f"{number:.15g}"
    return Decimal(short if is_noisy else str(number))


def _number(value: Any) -> Any:
    if isinstance(value, str):
        return Decimal(value) if _NUMBER.fullmatch(value.strip()) else None
    return value if is_number(value) else None


def _spellings(value: object) -> set[str]:
    """As JSON writes it and as Python prints it, which differ for a time or a duration."""
    texts = {as_text(plain(value)), str(value)}
    if isinstance(value, bytes):
        texts.add(value.decode(errors="replace"))
    return set(map(folded, texts))


def _same_time(expected: object, actual: object) -> bool:
    """In any ISO 8601 form. A column of dates often holds midnights."""
    if isinstance(expected, datetime | time) and isinstance(actual, str):
        kind = datetime if isinstance(expected, datetime) else time
        with suppress(ValueError):
            return kind.fromisoformat(actual.strip()) == expected
    return False
