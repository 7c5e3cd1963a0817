"""Works out from the agent's messages where a conversation stands: its history as the model is to
see it, the stage, the calls made and the skills that have fired. No tool runs."""

from collections.abc import Sequence

from harness_search.core.data import Json
from harness_search.core.trajectory import Event
from harness_search.runtime.agent_tools import AgentTools, Made, ToolCall, ToolResult, complete
from harness_search.runtime.dispatch import Dispatcher
from harness_search.runtime.history import History
from harness_search.runtime.messages import calls_with_results, text_of, with_text


def replay(
    messages: Sequence[Json], history: History, dispatcher: Dispatcher, agent_tools: AgentTools
) -> None:
    """Calls that generated code or a sub-agent made in the last turn stay out of the history. If
    the model starts that work again, their results are given again, and the calls are not made."""
    internal: list[Made] = []
    for at, message in enumerate(messages):
        if message["role"] == "assistant":
            calls = list(calls_with_results(messages, at))
            internal += [made for _, made in calls if made[0].is_internal]
            own = [(written, made) for written, made in calls if not made[0].is_internal]
            _add_reply(message, own, history, dispatcher)
        elif message["role"] != "tool":
            skills = dispatcher.hooks.read_request(text_of(message))
            history.add_request(with_text({"role": "user", "content": message["content"]}, skills))
            dispatcher.answer, internal = None, []
    if internal:
        agent_tools.recall(internal)


def _add_reply(
    message: Json, calls: Sequence[tuple[Json, Made]], history: History, dispatcher: Dispatcher
) -> None:
    said = {"role": "assistant"} | ({"content": text} if (text := text_of(message)) else {})
    if calls:
        history.add_step(said | {"tool_calls": [written for written, _ in calls]})
    elif text:
        history.add_step(said)
    for written, (call, result) in calls:
        status, shown = complete(dispatcher.show(call.name, call.arguments, result), _not_made)
        dispatcher.calls.append(Event("call", shown, call.name, call.arguments, status))
        history.add_result(written["id"], shown)


def _not_made(call: ToolCall) -> ToolResult:
    return ToolResult.error(f"{call.name} is not called again for an earlier step.")
