"""Edits for a task with a user. Its solutions are the turns of conversations that went well."""

from collections.abc import Iterator
from dataclasses import replace

from harness_search.agents.conversation import USER
from harness_search.agents.rollout import Rollout
from harness_search.common.data import as_text
from harness_search.harness.edit import Edit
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
    yield from example_edits([*brief.teacher.values(), *logged_examples(steps, seed)])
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
            call = tool_call(f"call_{at}", event.name, as_text(event.arguments))
            messages.append({"role": "assistant", "tool_calls": [call]})
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": event.text})
    return replace(case, messages=messages, expected=answer, step_kind="text", group=None)
