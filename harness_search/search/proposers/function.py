"""The proposer that is a user's function, from a brief to the edited harness."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace

from pydantic import BaseModel

from harness_search.common.errors import BadInput, describe, one_line
from harness_search.harness.difference import operations_between
from harness_search.harness.edit import ChangeRules, Edit, FailureClass, Operation
from harness_search.harness.schema import Harness
from harness_search.search.critic.review import (
    AlreadyTried,
    Rejected,
    check_unscored_losses,
    review,
)
from harness_search.search.critic.writes import Writes
from harness_search.search.proposers.brief import Brief, ProposerResult, Rejection
from harness_search.search.user_code import REMEDY, user_code

MISSES = 5
"""After so many calls in a row without a usable edit, the function has no more."""
_AIMS: dict[str, FailureClass] = {
    "tools": "tool_use",
    "hooks": "tool_use",
    "code": "tool_use",
    "examples": "knowledge",
    "skills": "knowledge",
    "condenser": "long_context",
    "plan": "planning",
    "subagents": "planning",
}
"""The class of failure under which a report files an edit of each part."""


class FunctionProposer:
    def __init__(self, function: Callable[[Brief], Harness | None]) -> None:
        self._function = function

    def propose(self, brief: Brief) -> ProposerResult:
        # Copies, as the function may change their dicts.
        harness, train = copy.deepcopy((brief.harness, dict(brief.train)))
        own = replace(brief, harness=harness, train=train)
        with user_code("proposer"):
            returned = self._function(own)
        miss = ProposerResult(None, exhausted=brief.misses + 1 >= MISSES)
        if returned is None:
            return miss
        if not (operations := operations_between(brief.harness, _validated(returned))):
            return miss
        edit = Edit(
            summary=one_line("; ".join(dict.fromkeys(map(_summary, operations))), 200),
            failure_class=_AIMS.get(operations[0].part, "instruction_following"),
            prediction=_prediction(brief),
            operations=operations,
        )
        try:
            with brief.review_lock:
                edit = review(edit, brief)
                check_unscored_losses(edit.apply(brief.harness), brief, Writes.of(brief))
        except AlreadyTried:
            return miss
        except Rejected as reason:
            return replace(miss, problem=str(reason), rejections=(Rejection(edit, str(reason)),))
        return ProposerResult(edit)


def _validated(returned: object) -> Harness:
    if not isinstance(returned, Harness):
        shown = one_line(repr(returned), 80)
        raise BadInput(f"the proposer returned {shown}, not an hs.Harness or None; {REMEDY}")
    returned = returned.model_copy(update={"bank": None})  # the search attaches its own
    try:
        # The second pass gives the values the form that they have when read from the journal.
        return Harness.model_validate(Harness.model_validate(_unpacked(returned)).content())
    except (ValueError, TypeError, RecursionError) as error:
        raise BadInput(
            f"the proposer returned an invalid harness ({describe(error)}); {REMEDY}"
        ) from error


def _unpacked(value: object) -> object:
    """`model_copy` checks nothing, at any depth, and pydantic trusts a model that it is given."""
    if isinstance(value, BaseModel):
        value = vars(value)
    if isinstance(value, Mapping):
        return {key: _unpacked(item) for key, item in value.items()}
    return list(map(_unpacked, value)) if isinstance(value, list | tuple) else value


def _summary(operation: Operation) -> str:
    if isinstance(operation, ChangeRules) and operation.add and not operation.remove:
        return f"Add to the rules: {' '.join(operation.add)}"
    name = getattr(operation, "name", None)
    return f"Change the {operation.part}" + (f" ({name})" if name else "")


def _prediction(brief: Brief) -> str:
    cases = sorted({failure.case.id for failure in brief.failures})
    return one_line(f"Fewer failures like those of {', '.join(cases)}" if cases else "None given")
