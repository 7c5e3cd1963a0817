"""Works out from the agent's messages where a conversation stands: its history as the model is to
see it, the stage, the calls made and the skills that have fired. No call is made a second time.

Calls that generated code or a sub-agent made stay out of the history. If the same work starts
again in that turn, it is given their results.
"""

from collections.abc import Sequence

from harness_search.common.data import Json
from harness_search.harness.step.agent_tools import (
    AgentTools,
    Calling,
    Made,
    ToolCall,
    ToolResult,
    complete,
)
from harness_search.harness.step.dispatch import Dispatcher
from harness_search.harness.step.history import History
from harness_search.harness.step.messages import calls_with_results, text_of, with_text
from harness_search.harness.trajectory import Event

type _Calls = list[tuple[Json, Made]]


def restore(
    messages: Sequence[Json], history: History, dispatcher: Dispatcher, agent_tools: AgentTools
) -> Calling[None]:
    """Gives the work that is left: adding the last reply's results, whose hooks may be yet to make
    calls of their own. Raises HookCrash."""
    left = _add_results([], history, dispatcher, agent_tools)
    for message, own, internal in _grouped(messages):
        complete(left, _not_made)
        text = text_of(message)
        if message["role"] == "assistant":
            said = {"role": "assistant"} | ({"content": text} if text else {})
            history.add_step(said | {"tool_calls": [call for call, _ in own]} if own else said)
        else:
            request = {"role": "user", "content": message.get("content") or ""}
            history.add_request(with_text(request, dispatcher.begin_turn(text)))
            agent_tools.forget()
        agent_tools.recall(internal)
        left = _add_results(own, history, dispatcher, agent_tools)
    return left


def _grouped(messages: Sequence[Json]) -> list[tuple[Json, _Calls, list[Made]]]:
    """Each message of the user or the model, with its calls and the internal calls after it."""
    groups: list[tuple[Json, _Calls, list[Made]]] = []
    for at, message in enumerate(messages):
        if message["role"] == "tool":
            continue
        calls = list(calls_with_results(messages, at))
        own = [(written, made) for written, made in calls if not made[0].is_internal]
        if own or text_of(message) or message["role"] != "assistant":
            groups.append((message, own, []))
        if groups:
            groups[-1][2].extend(made for _, made in calls if made[0].is_internal)
    return groups


def _add_results(
    calls: _Calls, history: History, dispatcher: Dispatcher, agent_tools: AgentTools
) -> Calling[None]:
    for written, (call, result) in calls:
        agent_tools.made.append((call, result))  # so that a fallback model does not repeat it
        status, shown = yield from dispatcher.after_call(call.name, call.arguments, result)
        dispatcher.calls.append(Event("call", shown, call.name, call.arguments, status))
        history.add_result(written["id"], shown)


def _not_made(call: ToolCall) -> ToolResult:
    return ToolResult.error(f"{call.name} is not called again for an earlier step.")
