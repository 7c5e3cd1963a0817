"""Grades an answer that is one number."""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal
from typing import Literal

from harness_search.core.case import Case
from harness_search.core.errors import BadInput, one_line
from harness_search.core.exact import as_decimal, is_close
from harness_search.core.score import Outcome, Score
from harness_search.graders.values import check_tolerances, expected_of

_SCALES = {"k": 3, "K": 3, "M": 6, "B": 9, "bn": 9}
_SCALE_WORDS = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "trillion": 12}
# A number is taken whole and checked afterwards, so that no part of one passes for another.
# Units, currency codes and names such as A7 or INV-204 are taken whole too, and dropped.
_TOKEN = re.compile(
    rf"""
    (?<=\d)[A-Za-z]++ | (?:USD|EUR|GBP|CHF|JPY|INR|CAD|AUD)(?=-?\d)
    | [A-Za-z][A-Za-z_]*+(?:-?\d(?:[.,]?\d|[A-Za-z_-])*+)?
    | (?P<sign>(?<!\d)-(?:[$€£¥₹]\ ?)?)?
      (?P<digits>(?:(?<![\w.,])[.,])?\d(?:[.,']?\d)*+)
      (?:[eE](?P<exponent>[-+]?\d++))?
      (?:(?P<scale>{"|".join(_SCALES)})\b | \ ?(?P<word>(?ai:{"|".join(_SCALE_WORDS)}))\b)?
    """,
    re.VERBOSE,
)
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[\u00a0\u2009\u202f\u2019](?=\d{3}(?!\d))")
_MINUS_SIGNS = str.maketrans(dict.fromkeys("\u2212\u2013\u2010", "-"))
_ANSWER_LINE = re.compile(r"^[ *#]*+(?:final )?answer\**:(.*\d.*)$", re.IGNORECASE | re.MULTILINE)
_UNREADABLE = Decimal("NaN")


def numbers_in(text: str, decimal: str = ".") -> list[Decimal]:
    """Every number in the text. One that is malformed, such as 1,23 or 1.2.3, is NaN."""
    text = _SPACED_THOUSANDS.sub("'", text).translate(_MINUS_SIGNS)
    text = re.sub("[\uff01-\uff5e]", lambda wide: unicodedata.normalize("NFKC", wide[0]), text)
    return [_value(token, decimal) for token in _TOKEN.finditer(text) if token["digits"]]


def _value(token: re.Match[str], decimal: str) -> Decimal:
    digits, exponent = token["digits"], token["exponent"] or "0"
    if decimal == ",":
        digits = digits.translate(str.maketrans(".,", ",."))
    digits = digits.replace("'", ",")
    grouped = r"(\d*|[1-9]\d{0,2}(,\d{3})+|[1-9]\d?(,\d\d)+,\d{3})(\.\d+)?"  # or as in India
    if len(digits) > 100 or len(exponent) > 4 or not re.fullmatch(grouped, digits):
        return _UNREADABLE
    scale = _SCALES.get(token["scale"], 0) + _SCALE_WORDS.get((token["word"] or "").lower(), 0)
    sign = "-" if token["sign"] else ""
    return Decimal(f"{sign}{digits.replace(',', '')}e{int(exponent) + scale}")


@dataclass(frozen=True, kw_only=True)
class Numeric:
    """The answer states the expected number and no other. Units are ignored.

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
        marked = " ; ".join(_ANSWER_LINE.findall(outcome.answer))
        found = numbers_in(marked or outcome.answer, self.decimal)
        close = [is_close(expected, number, self.abs_tol, self.rel_tol) for number in found]
        if found and all(close):
            return Score(1, {"one number": True, "right number": True})
        stated = one_line(", ".join(map(str, found)) or "no number", 100)
        checks = {"one number": len(set(found)) == 1, "right number": False}
        return Score(0, checks, f"expected {expected} alone; the answer has {stated}")

    def _expected(self, case: Case) -> Decimal:
        value = expected_of(case)
        found = []
        if isinstance(value, str):
            found = numbers_in(value, self.decimal)
            if self.decimal == "," and re.fullmatch(r"-?\d+\.\d+", value):
                # A spreadsheet's number cell has a point in any language; 1.234 may be either.
                found = [Decimal(value)] if found[0].is_nan() else []
        elif isinstance(value, int | float | Decimal) and not isinstance(value, bool):
            found = [as_decimal(value)]
        if len(set(found)) != 1 or not found[0].is_finite():
            raise BadInput(
                f"case {case.id}: `expected` is {one_line(value, 60)!r}, which is not clearly one "
                f"number with {self.decimal!r} as its decimal sign; write it without thousands "
                "separators, or set numeric(decimal=...)"
            )
        return found[0]
