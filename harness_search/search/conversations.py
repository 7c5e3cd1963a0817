"""Reads the cases that begin within a conversation."""

from collections.abc import Iterable, Iterator, Sequence

from harness_search.common.data import Json, as_text
from harness_search.harness.schema import Example
from harness_search.harness.step.messages import SYSTEM_ROLES, text_of
from harness_search.task.case import Case
from harness_search.task.inputs.logs import as_solution
from harness_search.task.inputs.transcripts import turn_starts
from harness_search.task.task import Task


def are_steps(cases: Iterable[Case]) -> bool:
    return any(case.step_kind for case in cases)


def conversation_of(case: Case) -> str:
    """A case without messages is alone in its conversation."""
    return f"group {case.group}" if case.messages and case.group else f"case {case.id}"


def without_prompt(case: Case) -> list[Json]:
    return [message for message in case.messages if message["role"] not in SYSTEM_ROLES]


def solution_in(trace: Example, case: Case, task: Task) -> Example:
    """What a rollout is to do. The trace may also hold the case's history, and later turns."""
    history = list(trace.history)
    past_turns = len(turn_starts(without_prompt(case))[:-1])
    start = next(iter(turn_starts(history)[past_turns:]), len(history))
    rest = trace.model_copy(update={"history": tuple(history[start:])})
    return as_solution(rest, task).model_copy(update={"input": case.input})


def logged_calls(case: Case) -> Sequence[Json]:
    """The calls with which the log goes on, each with `name` and `arguments`."""
    return case.data["calls"] if case.step_kind == "call" else ()


def logged_move(case: Case) -> str:
    """What the log does at this step."""
    calls = (f"{call['name']}({as_text(call['arguments'])})" for call in logged_calls(case))
    return ", ".join(calls) or as_text(case.expected)


def lines(messages: Iterable[Json]) -> Iterator[str]:
    for message in messages:
        if text := text_of(message):
            yield f"{message['role']}: {text}"
        for call in message.get("tool_calls") or ():
            yield f"assistant calls {call['function']['name']}({call['function']['arguments']})"
