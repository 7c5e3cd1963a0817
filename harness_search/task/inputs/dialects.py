"""Rewrites the messages of other providers and frameworks as OpenAI's chat messages."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

from harness_search.common.data import Json, as_text
from harness_search.common.errors import one_line
from harness_search.task.inputs.calls import call_id, first_of

_ROLES = {
    **dict.fromkeys(("system", "developer"), "system"),
    **dict.fromkeys(("user", "human"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "gpt", "bot", "chatbot"), "assistant"),
    **dict.fromkeys(("tool", "function"), "tool"),
}
_CONTENT = ("content", "parts", "value", "text")
_CALL_TYPES = ("tool_use", "tool_call", "tool-call", "function_call")
_CALL_KEYS = ("functionCall", "function_call", "toolUse")
_RESULT_TYPES = ("tool_result", "tool-result", "function_call_output")
_RESULT_KEYS = ("functionResponse", "function_response", "toolResult")
_UNSPOKEN_TYPES = ("thinking", "redacted_thinking", "reasoning")
_UNSPOKEN_KEYS = {"reasoningContent", "cachePoint", "thoughtSignature", "thought_signature"}
_PROVIDERS_ITEM = re.compile(r"\w+_(call|output)|mcp_\w+|compaction|item_reference")
_TEXT_TYPES = ("text", "input_text")
_OUTPUT_TYPES = ("text", "json", "error-text", "error-json", "content")
"""Of the AI SDK's `{"type": ..., "value": ...}` around a result."""


def role_of(message: object) -> str | None:
    """system, user, assistant or tool; None if this is no message of a known kind."""
    fields = _fields(message)
    if fields.get("type") in (*_CALL_TYPES, "reasoning") or fields.get("kind") == "response":
        return "assistant"
    if fields.get("type") in _RESULT_TYPES:
        return "tool"
    name = first_of(fields, ("role", "from", "speaker", "sender", "type"))
    return _ROLES.get(str(name).lower().removesuffix("messagechunk"))


def has_content(message: object) -> bool:
    return any(key in _fields(message) for key in _CONTENT)


def is_item(message: object) -> bool:
    """It is a call, a result or reasoning that the Responses API lists beside the messages."""
    return _fields(message).get("type") in (*_CALL_TYPES, *_RESULT_TYPES, "reasoning")


def is_providers_item(message: object) -> bool:
    """An item of the Responses API that no chat message can hold, such as a web search."""
    kind = _fields(message).get("type")
    return isinstance(kind, str) and bool(_PROVIDERS_ITEM.fullmatch(kind)) and not role_of(message)


def item_type(message: object) -> str:
    return one_line(_fields(message).get("type"), 40)


def as_openai(message: object, *, keep_notes: bool = False) -> Iterator[Json]:
    """One message may hold several results. Raises ValueError."""
    fields, role = _fields(message), role_of(message)
    if not fields:
        raise ValueError("not an object with a `role`")
    if role is None:
        name = one_line(first_of(fields, ("role", "from", "type")), 40)
        raise ValueError(f"the role {name!r} is not user, assistant or tool")
    if fields.get("invalid_tool_calls"):
        raise ValueError("the arguments of a call are not a JSON object")
    content = first_of(fields, _CONTENT)
    if is_item(fields):
        content = [fields]
    parts = list(map(_dumped, content)) if isinstance(content, list | tuple) else []
    results = [part for part in parts if _is_kind(part, _RESULT_TYPES, _RESULT_KEYS)]
    yield from map(_result, results)
    calls = [
        part for part in parts if role == "assistant" and _is_kind(part, _CALL_TYPES, _CALL_KEYS)
    ]
    if parts:
        content = [part for part in parts if part not in results and part not in calls]
    if results:
        if role == "assistant":
            raise ValueError("a reply holds a tool's result")
        if not (keep_notes and content and role == "user"):
            return  # text beside a result is a note on it, and no new request
    yield {
        "role": role,
        "content": content or fields.get("refusal") or content,
        "tool_calls": _listed_calls(fields) or calls,
        "tool_call_id": first_of(fields, ("tool_call_id", "toolCallId")),
        "name": fields.get("name"),
    }


def _dumped(part: object) -> Any:
    """A content block may be an object of the provider's library."""
    return part.model_dump() if isinstance(part, BaseModel) else part


def is_unspoken(part: object) -> bool:
    """Reasoning, or a marker that holds nothing."""
    if not isinstance(part, Mapping):
        return False
    keys = {key for key, value in part.items() if value is not None}
    is_thought = part.get("type") in _UNSPOKEN_TYPES or part.get("thought") is True
    return is_thought or keys <= _UNSPOKEN_KEYS


def _fields(message: object) -> Mapping[str, Any]:
    """Without the wrappers of LangChain's `messages_to_dict` and `dumpd`."""
    if isinstance(message, BaseModel):
        return message.model_dump()
    if isinstance(message, list | tuple) and len(message) == 2 and str(message[0]) in _ROLES:
        return {"role": message[0], "content": message[1]}
    if not isinstance(message, Mapping):
        return {}
    inner = first_of(message, ("data", "kwargs"))
    if "role" in message or not isinstance(inner, Mapping):
        return message
    path = message.get("id")
    kind = str(path[-1]).partition("Message")[0] if path and isinstance(path, list) else None
    return {**inner, "type": kind or message.get("type")}


def _listed_calls(fields: Mapping[str, Any]) -> Any:
    for source in (fields, fields.get("additional_kwargs")):
        if isinstance(source, Mapping):
            if calls := source.get("tool_calls") or source.get("toolCalls"):
                return list(map(_dumped, calls)) if isinstance(calls, list) else calls
            if legacy := source.get("function_call"):
                return [legacy]
    return []


def _is_kind(part: object, types: tuple[str, ...], keys: tuple[str, ...]) -> bool:
    return isinstance(part, Mapping) and (
        part.get("type") in types or isinstance(first_of(part, keys), Mapping)
    )


def _result(part: Mapping[str, Any]) -> Json:
    inner = first_of(part, _RESULT_KEYS)
    result = inner if isinstance(inner, Mapping) else part
    content = first_of(result, ("content", "output", "result", "response"))
    is_wrapped = isinstance(content, Mapping) and content.get("type") in _OUTPUT_TYPES
    if is_wrapped and part.get("type") == "tool-result":
        content = content.get("value", content)
    if isinstance(content, list):
        content = list(map(_result_part, content))
    name = first_of(result, ("name", "toolName"))
    return {"role": "tool", "content": content, "tool_call_id": call_id(result), "name": name}


def _result_part(part: Any) -> Any:
    """Text in OpenAI's form. Bedrock's parts name no type, and may hold JSON."""
    if isinstance(part := _dumped(part), Mapping):
        if part.keys() in ({"text"}, {"json"}):
            return {"type": "text", "text": as_text(*part.values())}
        if part.get("type") in _TEXT_TYPES:
            return {**part, "type": "text"}
    return part
