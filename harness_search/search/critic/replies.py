"""Finds what would keep an agent from replying freely in a conversation.

A text step may pass on any text, and a grader may read only the calls, so no score would show it.
"""

from collections.abc import Iterator

from harness_search.common.tool_names import FINISH
from harness_search.harness.hooks import StopAfter, StopCheck
from harness_search.harness.schema import Harness


def newly_silenced(edited: Harness, before: Harness) -> str | None:
    known = list(_limits(before))
    return next((limit[0] for limit in _limits(edited) if limit not in known), None)


def _limits(harness: Harness) -> Iterator[tuple[str, object]]:
    """Each in words and as data."""
    if constraint := harness.decoding.answer_constraint:
        yield "the answer's constraint rules out other replies", constraint
    for stage in harness.tools.stages:
        if FINISH not in stage.tools:
            yield f"a stage without {FINISH} keeps the agent from speaking", stage
    for name, hook in harness.hooks.items():
        if isinstance(hook, StopAfter):
            yield f"the hook {name} would show the user a tool's raw result", hook
        if isinstance(hook, StopCheck):
            yield f"the hook {name} may refuse a reply to the user", hook
