"""How names and scores are written in a table's row."""

from harness_search.common import statistics
from harness_search.experiments.grid import CaseScores, Cell
from harness_search.reports.table import Value

type Row = dict[str, Value]


def named(cell: Cell) -> Row:
    return dict(zip(("task", "model"), cell.names, strict=True))


def percent(share: float) -> float:
    return round(100 * share, 1)


def difference(after: CaseScores, before: CaseScores) -> str:
    """In points, with its 95% interval."""
    gain = statistics.gain(after.minus(before))
    return f"{100 * gain.value:+.1f} ({100 * gain.low:+.0f} to {100 * gain.high:+.0f})"
