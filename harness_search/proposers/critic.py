"""Checks an edit before any rollout is paid for."""

from harness_search.core.edit import Edit, Operation, SetExamples
from harness_search.core.errors import BadInput
from harness_search.core.harness import Example
from harness_search.proposers.brief import Brief

MAX_HARNESS_CHARS = 500_000


class Rejected(Exception):
    """The message tells the proposer what to change."""


def review(edit: Edit, brief: Brief) -> Edit:
    """The edit, with its examples traced to their cases. Raises Rejected."""
    if locked := edit.parts & set(brief.task.locked):
        raise Rejected(f"the task locks {min(locked)}; edit another part")
    edit = edit.model_copy(
        update={"operations": tuple(_traced(op, brief) for op in edit.operations)}
    )
    edited = edit.apply(brief.harness)
    try:
        edited.check_tools(brief.task.specs)
    except BadInput as error:
        raise Rejected(str(error)) from error
    if "tools" in brief.task.locked:
        allowed = brief.harness.tools.allow
        for name, subagent in edited.subagents.items():
            if allowed is not None and not set(subagent.tools) <= set(allowed):
                raise Rejected(f"the task locks tools, so {name} may use only {list(allowed)}")
    if edited.hash == brief.harness.hash:
        raise Rejected("the edit changes nothing in this harness")
    if len(str(edited.content())) > MAX_HARNESS_CHARS:
        raise Rejected(f"the harness would be over {MAX_HARNESS_CHARS:,} characters")
    for attempt in brief.attempts:
        same_parent = attempt.parent_hash == brief.harness.hash
        if same_parent and attempt.edit.apply(brief.harness).hash == edited.hash:
            raise Rejected(f"this was tried on this harness already ({attempt.verdict})")
    return edit


def _traced(operation: Operation, brief: Brief) -> Operation:
    """A case that is an example says nothing of the edit, so the strategy must know of it."""
    if not isinstance(operation, SetExamples):
        return operation
    by_input = {case.input.strip(): case.id for case in brief.train.values()}

    def traced(example: Example) -> Example:
        case = example.case if example.case in brief.train else by_input.get(example.input.strip())
        return example.model_copy(update={"case": case})

    return operation.model_copy(update={"examples": tuple(map(traced, operation.examples))})
