"""What the graders share: reading `case.expected` and their options."""

import math
from collections.abc import Iterable
from typing import Any

from harness_search.common.data import plain
from harness_search.common.errors import BadInput, one_line
from harness_search.task.case import Case, named
from harness_search.task.inputs.calls import as_mapping
from harness_search.task.inputs.cells import as_builtin
from harness_search.task.inputs.text_files import STRICT_JSON


def expected_of(case: Case) -> Any:
    if case.expected is None:
        raise BadInput(f"case {named(case)} has no `expected`, which its grader needs; add it")
    return case.expected


def from_cell(value: object, case: Case, example: str) -> Any:
    """JSON data, which a spreadsheet holds as text."""
    value = as_builtin(value)
    if (mapping := as_mapping(value)) is not None:
        return mapping
    if isinstance(value, list | tuple):  # as it is, since JSON would make text of a decimal
        return list(value)
    try:
        return STRICT_JSON.decode(value) if isinstance(value, str) else plain(value)
    except (ValueError, RecursionError) as error:
        raise BadInput(
            f"case {named(case)}: {one_line(value, 60)!r} is not JSON ({error}); "
            f"write it as {example}"
        ) from error


def names(given: str | Iterable[str]) -> tuple[str, ...]:
    """An option that takes names, in a form with a stable repr."""
    if isinstance(given, str):
        return (given,)
    return tuple(sorted(given) if isinstance(given, set | frozenset) else given)


def check_tolerances(*tolerances: float) -> None:
    if not all(isinstance(value, int | float) and 0 <= value < math.inf for value in tolerances):
        raise BadInput("abs_tol and rel_tol must be numbers of 0 or more")
