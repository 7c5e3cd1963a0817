"""The request that the model is sent: the harness's decoding, with what a client has asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

from harness_search.common.data import Json
from harness_search.harness.schema import Decoding
from harness_search.harness.step.answers import AnswerFormat
from harness_search.harness.step.dispatch import Dispatcher
from harness_search.models.exchange import TOOL_SETTINGS, Request
from harness_search.models.held import Holds
from harness_search.tools.toolset import ToolSpec


@dataclass(frozen=True)
class Offer:
    """What the model may do in one reply."""

    tools: Mapping[str, ToolSpec]
    answer_format: AnswerFormat
    must_call: bool
    must_speak: bool = False
    held: Holds = field(default_factory=dict)

    @classmethod
    def of(cls, dispatcher: Dispatcher) -> Self:
        """All that the present stage allows."""
        tools = {name: dispatcher.tools[name] for name in dispatcher.offered()}
        return cls(tools, dispatcher.answer_format, dispatcher.must_call)


def build_request(
    messages: Sequence[Json], dispatcher: Dispatcher, decoding: Decoding | None, offer: Offer
) -> Request:
    """`decoding` is None for a model that the harness was not searched for."""
    client, offered, settings = dispatcher.client, offer.tools, {}
    if decoding:
        sampling = {"temperature", "top_p", "max_tokens"}
        settings = decoding.model_dump(include=sampling, exclude_none=True)
        if offer.must_call or (decoding.require_tool_call and offer.answer_format.by_tool):
            settings["tool_choice"] = "required"
        elif offer.must_speak and offered:
            settings["tool_choice"] = "none"
    if not offer.must_call:
        settings |= offer.answer_format.settings
    if client:
        asked = {k: v for k, v in client.settings.items() if offered or k not in TOOL_SETTINGS}
        settings = asked | settings
        if "max_tokens" in asked:
            settings["max_tokens"] = min(asked["max_tokens"], settings["max_tokens"])
        if offered and client.tool_choice != "auto":
            settings["tool_choice"] = client.tool_choice
    tools = [{"type": "function", "function": spec.as_function()} for spec in offered.values()]
    return Request(messages, tools, settings, calls_only=offer.must_call, held=offer.held)
