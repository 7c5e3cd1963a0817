"""Loads a harness, and what its agent needs, before anything is paid for."""

from os import PathLike

from harness_search.agents.openhands import load_sdk
from harness_search.harness.schema import Harness
from harness_search.harness.step.generated import check_code
from harness_search.task.task import Task

type Place = Harness | str | PathLike[str] | None
"""A harness as the user named it. None is the empty one."""


def load_harness(place: Place, task: Task, *, for_search: bool = False) -> Harness:
    """Raises BadInput unless it can run on this task."""
    harness = read_harness(place, for_search=for_search)
    if not task.has_program:
        harness.check_tools(task.specs)
    if task.agent == "openhands":
        load_sdk()
    return harness


def read_harness(place: Place, *, for_search: bool = False) -> Harness:
    """Raises BadInput unless its generated code can run, and its fitted parts have a bank."""
    if place is None:
        return Harness()
    harness = place if isinstance(place, Harness) else Harness.load(place)
    check_code(harness.code)
    if not for_search:
        harness.check_bank()
    return harness


def fit_now(harness: Harness) -> None:
    """So that the first request does not wait for its fitted parts, or find that they fail."""
    if harness.needs_bank:
        from harness_search.harness.fitted.start_up import fit_all  # numpy is slow to import

        fit_all(harness)
