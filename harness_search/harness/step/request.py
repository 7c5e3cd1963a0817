"""The request that the model is sent: the harness's decoding, with what a client has asked for."""

from collections.abc import Sequence

from harness_search.common.data import Json
from harness_search.harness.schema import Decoding
from harness_search.harness.step.dispatch import Dispatcher
from harness_search.models.exchange import TOOL_SETTINGS, Request


def build_request(
    messages: Sequence[Json], dispatcher: Dispatcher, decoding: Decoding | None
) -> Request:
    """`decoding` is None for a model that the harness was not searched for."""
    client, offered, settings = dispatcher.client, dispatcher.offered(), {}
    if decoding:
        sampling = {"temperature", "top_p", "max_tokens"}
        settings = decoding.model_dump(include=sampling, exclude_none=True)
        if dispatcher.must_call or (
            decoding.require_tool_call and dispatcher.answer_format.by_tool
        ):
            settings["tool_choice"] = "required"
    settings |= dispatcher.answer_format.settings
    if client:
        asked = {k: v for k, v in client.settings.items() if offered or k not in TOOL_SETTINGS}
        settings = asked | settings
        if "max_tokens" in asked:
            settings["max_tokens"] = min(asked["max_tokens"], settings["max_tokens"])
        if offered and client.tool_choice != "auto":
            settings["tool_choice"] = client.tool_choice
    functions = [dispatcher.tools[name].as_function() for name in offered]
    tools = [{"type": "function", "function": function} for function in functions]
    return Request(messages, tools, settings, calls_only=dispatcher.must_call)
