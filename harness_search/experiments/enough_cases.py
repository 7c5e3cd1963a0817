"""Whether an experiment has the test cases to show that a gap is closed."""

from bisect import bisect_left

from harness_search.common.statistics import ALPHA, MOST_CASES, p_of_non_inferiority
from harness_search.experiments.grid import Grid


def too_few_cases(grid: Grid) -> str:
    """A warning to append to a note. Empty if a harness that matches the baseline would pass."""
    margin, alpha = grid.plan.margin, ALPHA / len(grid.cells)  # as Holm's method does for ties

    def is_enough(cases: int) -> bool:
        return p_of_non_inferiority([[0.0]] * cases, margin) <= alpha

    sizes = {one.name: len(one.units("test")) for one in grid.workflows}
    short = [f"{name} has {size}" for name, size in sizes.items() if not is_enough(size)]
    if not short:
        return ""
    limit = next((2**n for n in range(MOST_CASES.bit_length()) if is_enough(2**n)), MOST_CASES)
    needed = bisect_left(range(1, limit), True, key=is_enough) + 1
    return (
        f" A harness that only matches the baseline needs at least {needed:,} independent test "
        f"cases to close the gap, and {', '.join(short)}: use more, or a wider `margin`."
    )
