"""Works out from the agent's messages where a conversation stands: its history as the model is to
see it, the stage, the calls made and the skills that have fired. No call is made a second time.

The messages lack the calls of generated tools and sub-agents, and have only the internal calls that
those made. Where such work is over, its last calls are shown in its place. Work that was under way
is left out, so that the model starts it again, and it is then given the results that it had.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness_search.common.data import Json
from harness_search.harness.step.agent_tools import Calling, Made, ToolCall, ToolResult, complete
from harness_search.harness.step.context import TurnContext
from harness_search.harness.step.dispatch import Dispatcher
from harness_search.harness.step.history import History
from harness_search.harness.step.messages import (
    caller_of,
    calls_with_results,
    text_of,
    with_stable_id,
    with_text,
)
from harness_search.harness.trajectory import Event

MAX_INTERNAL_SHOWN = 20

type _Calls = list[tuple[Json, Made]]


@dataclass
class _Group:
    """A message other than a result, with its calls and the internal calls that follow it."""

    message: Json
    own: _Calls
    internal: _Calls = field(default_factory=list)


def restore(
    messages: Sequence[Json], history: History, dispatcher: Dispatcher, context: TurnContext
) -> Calling[None]:
    """Gives the work that is left: adding the last reply's results, whose hooks may be yet to make
    calls of their own. Raises HookCrash."""
    agent_tools, conversation = context.agent_tools, context.conversation
    agent_tools.forget()
    conversation.last_said, internal, is_redone = "", list[tuple[Json, Made]](), False
    left = _add_results([], history, dispatcher, context)
    for group in _grouped(messages):
        complete(left, _not_made)
        message, text = group.message, text_of(group.message)
        _add_internal(internal, history, dispatcher, is_done=message["role"] == "assistant")
        dispatcher.answer = None  # the conversation went on
        if message["role"] == "assistant":
            said = {"role": "assistant"} | ({"content": text} if text else {})
            calls = [written for written, _ in group.own]
            history.add_step(said | {"tool_calls": calls} if calls else said)
            conversation.last_said = text or conversation.last_said
        elif message["role"] == "user":
            request: Json = {k: message[k] for k in ("role", "content", "name") if k in message}
            request["content"] = message.get("content") or ""
            history.add_request(with_text(request, dispatcher.begin_turn(text)))
            conversation.begin_turn(text)
            agent_tools.forget()
            is_redone = False
        else:
            history.messages.append({"role": "system", "content": text})
            dispatcher.hooks.read_prompt(text)
        # A model that does lost work again may also make the calls that it made after that work.
        # So may code, those that a fallback made of tools which the harness hides.
        own = [
            (c, made) for c, made in group.own if is_redone or made[0].name not in dispatcher.tools
        ]
        agent_tools.recall(made for _, made in [*own, *group.internal])
        internal, is_redone = group.internal, is_redone or bool(group.internal)
        left = _add_results(group.own, history, dispatcher, context)
    return left


def _grouped(messages: Sequence[Json]) -> list[_Group]:
    groups: list[_Group] = []
    for at, message in enumerate(messages):
        if message["role"] == "tool":
            continue
        calls = list(calls_with_results(messages, at)) if message.get("tool_calls") else []
        own = [
            (with_stable_id(written, len(groups), place), made)
            for place, (written, made) in enumerate(calls)
            if not made[0].is_internal
        ]
        if own or message["role"] != "assistant" or (text_of(message) and not calls):
            groups.append(_Group(message, own))
        if groups:
            groups[-1].internal += [one for one in calls if one[1][0].is_internal]
    return groups


def _add_results(
    calls: _Calls, history: History, dispatcher: Dispatcher, context: TurnContext
) -> Calling[None]:
    for written, (call, result) in calls:
        context.agent_tools.made.append((call, result))  # so that a fallback does not repeat it
        status, shown = yield from dispatcher.after_call(call.name, call.arguments, result)
        dispatcher.calls.append(Event("call", shown, call.name, call.arguments, status))
        history.add_result(written["id"], shown, result.media)


def _add_internal(
    calls: _Calls, history: History, dispatcher: Dispatcher, *, is_done: bool
) -> None:
    """The hooks note each call, and the generated tool or sub-agent too if it ran to its end."""
    if not calls:
        return
    named = [(caller_of(one[0], dispatcher.tools), *one) for one in calls]
    of_tools = [one for one in named if one[0]]  # the others are a generated hook's
    for at, (caller, written, (call, result)) in enumerate(of_tools):
        shown = dispatcher.observe(call.name, call.arguments, result)
        if at >= len(of_tools) - MAX_INTERNAL_SHOWN:
            stable = with_stable_id(written, len(history.messages))
            history.add_step({"role": "assistant", "tool_calls": [stable]})
            history.add_result(stable["id"], shown)
        is_last = at + 1 == len(of_tools)
        has_ended = is_done if is_last else of_tools[at + 1][0] != caller
        if has_ended and not result.is_error:
            dispatcher.hooks.note_success(caller)


def _not_made(call: ToolCall) -> ToolResult:
    return ToolResult.error(f"{call.name} is not called again for an earlier step.")
