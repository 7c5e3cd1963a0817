"""Edits for a task with a user. Its solutions are the turns of conversations that went well."""

from collections.abc import Iterator
from dataclasses import replace

from harness_search.agents.conversation import USER
from harness_search.agents.rollout import Rollout
from harness_search.common.data import Json, as_text
from harness_search.harness.edit import Edit
from harness_search.harness.schema import Example
from harness_search.models.exchange import tool_call
from harness_search.search.proposers.brief import Brief
from harness_search.search.proposers.miner.from_failures import edits_against
from harness_search.search.proposers.miner.from_logs import example_edits
from harness_search.search.proposers.miner.logged_turns import logged_examples
from harness_search.task.case import Case
from harness_search.task.messages import Exchange, opening


def conversation_edits(brief: Brief, seed: int) -> Iterator[Edit]:
    passed = [one for one in brief.earlier() if one.passed and one.case not in brief.teacher]
    passed.sort(key=lambda rollout: -len(rollout.trajectory.events))  # the shortest wins
    shortest = {rollout.case: rollout for rollout in passed}
    steps = [_last_reply(rollout, brief) for rollout in shortest.values()]
    steps += [_last_taught(trace, brief.train[case]) for case, trace in brief.teacher.items()]
    yield from example_edits(logged_examples(steps, seed))
    # A required call would keep the agent from asking the user.
    yield from (edit for edit in edits_against(brief, ()) if "decoding" not in edit.parts)


def _last_reply(rollout: Rollout, brief: Brief) -> Case:
    """As a logged step, whose messages hold the earlier turns."""
    case = brief.train[rollout.case]
    messages, answer = opening(case), rollout.trajectory.answer
    for at, event in enumerate(rollout.trajectory.events):
        if (event.kind, event.name) == ("note", USER) and isinstance(event.arguments, dict):
            exchange = Exchange(**event.arguments)
            messages.append({"role": "assistant", "content": exchange.answer})
            messages.append({"role": "user", "content": exchange.reply})
        elif event.kind == "call" and event.status == "ok" and event.name in brief.task.specs:
            messages += _call_and_result(at, event.name, event.arguments, event.text)
    return replace(case, messages=messages, expected=answer, step_kind="text", group=None)


def _last_taught(trace: Example, case: Case) -> Case:
    messages = [*trace.history, {"role": "user", "content": trace.input}]
    for at, call in enumerate(trace.calls):
        messages += _call_and_result(at, call.name, call.arguments, call.result)
    return replace(case, messages=messages, expected=trace.answer, step_kind="text", group=None)


def _call_and_result(number: int, name: str, arguments: object, result: str) -> list[Json]:
    call = tool_call(f"call_{number}", name, as_text(arguments))
    return [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call["id"], "content": result},
    ]
