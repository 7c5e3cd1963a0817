"""Worked examples."""

from typing import Annotated

from pydantic import AfterValidator, Field

from harness_search.common.data import Data, Json


def _well_formed(messages: tuple[Json, ...]) -> tuple[Json, ...]:
    for number, message in enumerate(messages, 1):
        if not _is_message(message):
            raise ValueError(f"write message {number} in OpenAI's chat format")
    return messages


Messages = Annotated[tuple[Json, ...], AfterValidator(_well_formed)]


class ExampleCall(Data):
    name: str
    arguments: Json = {}
    result: str = ""


class Example(Data):
    """A worked case, shown to the model as earlier turns of the conversation."""

    input: str
    history: Messages = Field(default=(), exclude_if=lambda history: not history)
    """The messages before `input`, in OpenAI's chat format."""
    calls: tuple[ExampleCall, ...] = ()
    answer: str | None = None
    case: str | None = None
    """The id of the train case that it comes from."""
    context: str = Field(default="", exclude_if=lambda context: not context)
    """What its own system prompt said and others do not, such as the date."""
    written: bool = Field(default=False, exclude_if=lambda written: not written)
    """A proposer wrote it, and no case vouches for it."""


def _is_message(message: Json) -> bool:
    content, calls = message.get("content") or "", message.get("tool_calls") or []
    parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
    return (
        message.get("role") in ("system", "developer", "user", "assistant", "tool")
        and (message["role"] != "tool" or isinstance(message.get("tool_call_id"), str))
        and all(isinstance(part, dict) for part in parts)
        and all(part.get("type") != "text" or isinstance(part.get("text"), str) for part in parts)
        and isinstance(calls, list)
        and all(map(_is_call, calls))
    )


def _is_call(call: object) -> bool:
    match call:
        case {"id": str(), "function": {"name": str(), "arguments": str()}}:
            return True
    return False
