"""Checks the examples that a proposer wrote for the bank."""

from harness_search.common.errors import one_line
from harness_search.common.json_schema import violation
from harness_search.harness.bank import request_key
from harness_search.harness.schema import Example, Harness
from harness_search.search.proposers.brief import Brief


def bank_fault(edited: Harness, brief: Brief) -> str | None:
    """Why a new one may not be added, and the remedy."""
    new = [one for one in edited.bank_examples if one not in brief.harness.bank_examples]
    if not new:
        return None
    if not edited.needs_bank:
        return "nothing learns from the bank; add a router, similar steps or held arguments"
    labels = {label.casefold() for label in brief.bank().labels} if brief.bank else set()
    requests = {request_key(case.input) for case in brief.train.values()}
    faults = [
        f"{one_line(example.input, 80)!r} {fault}"
        for example in new
        if (fault := _fault(example, brief, labels, requests))
    ]
    return (
        f"fix or remove these examples for the bank: {'; '.join(faults[:10])}" if faults else None
    )


def _fault(example: Example, brief: Brief, labels: set[str], requests: set[str]) -> str | None:
    if not example.history and request_key(example.input) in requests:
        return "is a train case"
    if not example.calls and example.answer is None:
        return "has neither calls nor an answer"
    if labels and not example.calls and str(example.answer).casefold() not in labels:
        return "has an answer that is not a label"
    for call in example.calls:
        if (spec := brief.task.specs.get(call.name)) is None:
            return f"calls {call.name}, which is not a tool of the task"
        known = spec.parameters.get("properties")
        if known and (unknown := call.arguments.keys() - known.keys()):
            return f"gives {min(unknown)}, which {call.name} does not take"
        if problem := violation(spec.parameters, call.arguments):
            return f"does not fit {call.name} ({problem})"
    return None
