"""Dollars, or None where a price is unknown."""

import math
from collections.abc import Iterable


def total(amounts: Iterable[float | None]) -> float | None:
    known = list(amounts)
    return None if None in known else sum(amount or 0.0 for amount in known)


def dollars(amount: float | None) -> str:
    """With cents or, below a dollar, three significant digits."""
    if amount is None:
        return "unknown"
    if amount == 0:
        return "$0"
    return f"${amount:,.{2 if amount >= 1 else 2 - math.floor(math.log10(amount))}f}"
