"""Solutions of cases that need no model, and which of them can be trusted."""

from collections.abc import Sequence

from harness_search.common.data import as_text
from harness_search.common.secrets import redact, secrets_in_environment
from harness_search.harness.schema import Example, ExampleCall
from harness_search.search.critic.writes import Writes
from harness_search.search.proposers.rehearsal import Rehearsal
from harness_search.search.proposers.rehearsal.play import Played, undeclared
from harness_search.task.case import Case
from harness_search.task.session import JudgeNeeded
from harness_search.task.task import Task


def needs_rehearsal(task: Task) -> bool:
    """Otherwise a case's `expected` is its solution."""
    return bool(task.tools) or task.grade is not None


def rehearsed(task: Task, cases: Sequence[Case]) -> dict[str, Example]:
    """By id, for the cases that could be solved."""
    labelled = {
        case.id: Example(input=case.input, answer=as_text(case.expected), case=case.id)
        for case in cases
        if case.expected is not None
    }
    if not needs_rehearsal(task):
        return labelled
    if "terminal" in task.specs:  # a shell command cannot be guessed
        return {}
    rehearsal = Rehearsal(task, [name for name in task.specs if name not in undeclared(task)])
    try:
        solved = [(case, rehearsal.solve(case)) for case in cases]
    except JudgeNeeded:  # rehearsing would cost money
        return {} if task.tools else labelled
    return {case.id: _as_example(case, played) for case, played in solved if played}


def doubtful_write(solution: Example, writes: Writes) -> str | None:
    """A write that the solution makes or skips, though its case is not shown to call for that."""
    assert solution.case is not None
    made = {call.name for call in solution.calls}
    return next((n for n in writes.names if writes.needs(solution.case, n) != (n in made)), None)


def _as_example(case: Case, played: Played) -> Example:
    keys = secrets_in_environment()
    calls = tuple(
        ExampleCall(name=call.name, arguments=call.arguments, result=redact(call.text, keys))
        for call in played.calls
    )
    ends_on_call = bool(calls) and played.answer == played.calls[-1].text
    answer = None if ends_on_call else redact(played.answer, keys)
    return Example(input=case.input, calls=calls, answer=answer, case=case.id)
