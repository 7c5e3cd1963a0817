"""Loads a harness, and what its agent needs, before anything is paid for."""

from os import PathLike

from harness_search.agents.openhands import load_sdk
from harness_search.harness.schema import Harness
from harness_search.harness.step.generated import check_code
from harness_search.task.task import Task


def load_harness(harness: Harness | str | PathLike[str] | None, task: Task) -> Harness:
    """Raises BadInput unless it can run on this task."""
    if not isinstance(harness, Harness):
        harness = Harness() if harness is None else Harness.load(harness)
    harness.check_tools(task.specs)
    check_code(harness.code)
    if task.agent == "openhands":
        load_sdk()
    return harness
