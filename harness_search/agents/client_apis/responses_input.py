"""Reads a request to OpenAI's Responses API."""

from harness_search.agents.client_apis.call_ids import plain_id, with_signature
from harness_search.agents.client_apis.protocol import ClientRequest
from harness_search.agents.client_apis.reading import (
    as_content,
    each,
    function_tool,
    given,
    optional,
    refuse_others,
    required,
    text_part,
    unsupported,
    unsupported_tool,
)
from harness_search.agents.client_apis.streams import json_object
from harness_search.common.data import Json
from harness_search.common.errors import BadInput
from harness_search.models.exchange import tool_call

_SAME = {"temperature", "top_p", "parallel_tool_calls", "service_tier", "user"}
_SAME |= {"safety_identifier", "prompt_cache_key", "prompt_cache_retention"}
_READ = ("model", "input", "instructions", "tools", "tool_choice", "stream", "text", "reasoning")
_NO_EFFECT = ("store", "metadata", "include", "stream_options", "truncation", "max_tool_calls")
"""These concern what OpenAI's server stores or runs itself."""
_KNOWN = {*_SAME, *_READ, *_NO_EFFECT, "max_output_tokens", "prompt_cache_options"}
_NOT_STORED = "no response is stored here, so send the whole conversation in `input`"
_ROLES = {"user": "user", "assistant": "assistant", "system": "system", "developer": "system"}
_LISTS = ("tool_calls", "reasoning_items", "thinking_blocks")
CLAUDES_THINKING = "thinking_block:"
"""Begins the `encrypted_content` in which the client keeps a signed block for us, as JSON."""


def read(body: Json) -> ClientRequest:
    for name in ("previous_response_id", "conversation"):
        if body.get(name):
            raise unsupported(f"`{name}`", _NOT_STORED)
    refuse_others(body, _KNOWN, {})
    if "message.output_text.logprobs" in optional(body, "include", list):
        raise unsupported("`message.output_text.logprobs` in `include`")
    if isinstance(body.get("input"), str):
        messages: list[Json] = [{"role": "user", "content": body["input"]}]
    else:
        messages = _merged(each(body, "input", _item))
    if instructions := optional(body, "instructions", str):
        messages.insert(0, {"role": "system", "content": instructions})
    if not messages:
        raise BadInput("`input` must hold at least one message")
    tools = each(body, "tools", _tool)
    model, stream = optional(body, "model", str), optional(body, "stream", bool)
    return ClientRequest(messages, tools, _settings(body, bool(tools)), model, stream, body)


def _item(item: Json) -> Json | None:
    match item.get("type") or ("message" if "role" in item else "item_reference"):
        case "message":
            if (role := required(item, "role", str)) not in _ROLES:
                raise unsupported(f"the role `{role}`", f"use one of {', '.join(_ROLES)}")
            return {"role": _ROLES[role], "content": _content(item, "content")}
        case "function_call":
            call = tool_call(
                *(required(item, key, str) for key in ("call_id", "name", "arguments"))
            )
            return {"role": "assistant", "content": None, "tool_calls": [with_signature(call)]}
        case "function_call_output":
            call_id = plain_id(required(item, "call_id", str))
            return {"role": "tool", "tool_call_id": call_id, "content": _content(item, "output")}
        case "reasoning":
            return _reasoning(item)
        case "item_reference":
            raise unsupported("an `item_reference`", _NOT_STORED)
        case other:
            raise unsupported(f"an item of type `{other}`")


def _reasoning(item: Json) -> Json | None:
    """Without its encrypted content it only refers to a stored response."""
    if not (kept := optional(item, "encrypted_content", str)):
        return None
    message: Json = {"role": "assistant", "content": None}
    if not kept.startswith(CLAUDES_THINKING):
        fields = given(item, ["type", "id", "summary", "encrypted_content"])
        return message | {"reasoning_items": [fields]}
    if not (block := json_object(kept.removeprefix(CLAUDES_THINKING))):
        raise BadInput("`encrypted_content` has been changed; send it back as it came")
    return message | {"thinking_blocks": [block]}


def _merged(items: list[Json | None]) -> list[Json]:
    """One reply's reasoning, text and calls are separate items, but one chat message."""
    messages: list[Json] = []
    for item in filter(None, items):
        last: Json = messages[-1] if messages else {"role": None}
        lists = {key: both for key in _LISTS if (both := last.get(key, []) + item.get(key, []))}
        texts = [one["content"] for one in (last, item) if one.get("content")]
        is_text = all(isinstance(text, str) for text in texts)
        if last["role"] == item["role"] == "assistant" and lists and is_text:
            last |= {"content": "\n".join(texts) or None} | lists
        else:
            messages.append(item)
    return [one for one in messages if one["content"] is not None or "tool_calls" in one]


def _content(item: Json, key: str) -> str | list[Json]:
    if isinstance(item.get(key), list):
        return as_content(each(item, key, _part))
    return required(item, key, str)


def _part(part: Json) -> Json:
    match part.get("type"):
        case "input_text" | "output_text":
            return text_part(required(part, "text", str))
        case "refusal":
            return text_part(required(part, "refusal", str))
        case "input_image" if part.get("image_url"):
            image = {"url": required(part, "image_url", str)} | given(part, ["detail"])
            return {"type": "image_url", "image_url": image}
        case "input_file" if part.get("file_data"):
            return {"type": "file", "file": given(part, ["file_data", "filename"])}
        case "input_image" | "input_file":
            raise unsupported(f"an `{part['type']}` given by reference", "send its data")
        case other:
            raise unsupported(f"a part of type `{other}`")


def _tool(tool: Json) -> Json:
    if tool.get("type") != "function":
        raise unsupported_tool(tool.get("type"))
    return function_tool(tool, "parameters")


def _settings(body: Json, has_tools: bool) -> Json:
    text = optional(body, "text", dict)
    settings = given(body, sorted(_SAME)) | given(text, ["verbosity"])
    settings |= {
        "max_tokens": body.get("max_output_tokens"),
        "reasoning_effort": optional(body, "reasoning", dict).get("effort"),
        "response_format": _response_format(optional(text, "format", dict)),
        "tool_choice": _tool_choice(body.get("tool_choice")),
    }
    if not has_tools:  # Responses takes these without tools, and chat servers do not
        settings |= {"tool_choice": None, "parallel_tool_calls": None}
    return given(settings, settings)


def _response_format(form: Json) -> Json | None:
    match form.get("type"):
        case None | "text":
            return None
        case "json_object":
            return {"type": "json_object"}
        case "json_schema":
            schema = {"name": "answer", "schema": required(form, "schema", dict)}
            schema |= given(form, ["name", "description", "strict"])
            return {"type": "json_schema", "json_schema": schema}
        case other:
            raise unsupported(f"a `text.format` of type `{other}`")


def _tool_choice(choice: object) -> object:
    match choice:
        case None | "auto" | "none" | "required":
            return choice
        case {"type": "function", "name": str(name)}:
            return {"type": "function", "function": {"name": name}}
        case _:
            raise unsupported(
                f"the `tool_choice` {choice}", "use auto, none, required or one function"
            )
