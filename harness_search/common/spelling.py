"""What a mistyped name may have meant."""

from collections.abc import Iterable
from difflib import get_close_matches


def near_miss(name: str, known: Iterable[str]) -> str | None:
    """The known name that is a slip or two away, if there is one."""
    by_folded = {one.casefold(): one for one in known}
    close = get_close_matches(name.strip().casefold(), by_folded, n=1, cutoff=0.75)
    return by_folded[close[0]] if close else None
