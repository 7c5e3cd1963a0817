"""Reads a request to Anthropic's Messages API."""

import json
from collections.abc import Callable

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
from harness_search.common.data import Json
from harness_search.common.errors import BadInput
from harness_search.harness.step.agent_tools import ERROR
from harness_search.models.exchange import Request, tool_call

_SAME = ("max_tokens", "temperature", "top_p", "top_k")
_READ = ("model", "messages", "system", "tools", "tool_choice", "stream", "stop_sequences")
_NO_EFFECT = ("metadata", "service_tier", "speed")
"""These change the price or the speed on Anthropic's servers, and not the reply."""
_CACHE = "cache_control"
_KNOWN = {*_SAME, *_READ, *_NO_EFFECT, _CACHE, "thinking", "output_config", "output_format"}
_THINKING = ("thinking", "redacted_thinking")
NO_THREADS = "no `thread` is stored here; send the whole conversation in `messages`"


def read(body: Json) -> ClientRequest:
    if body.get("thread"):
        raise BadInput(NO_THREADS)
    refuse_others(body, _KNOWN, {})
    messages = [message for turn in each(body, "messages", _turn) for message in turn]
    if not messages:
        raise BadInput("`messages` must hold at least one message")
    if system := _content(body, "system"):
        messages.insert(0, {"role": "system", "content": system})
    if marker := optional(body, _CACHE, dict):  # it stands for one on the last block
        _last_block(messages[-1]).setdefault(_CACHE, marker)
    tools = _blocks(body, "tools", _tool)
    settings = _settings(body) | (
        _tool_choice(optional(body, "tool_choice", dict)) if tools else {}
    )
    model, stream = optional(body, "model", str), optional(body, "stream", bool)
    for_claude = Request(messages, tools, settings | _claudes_thinking(body))
    if effort := _effort(body):
        settings["reasoning_effort"] = effort
    plain_messages, plain_tools = [*map(_plain, messages)], [*map(_unmarked, tools)]
    return ClientRequest(plain_messages, plain_tools, settings, model, stream, body, for_claude)


def _blocks(holder: Json, key: str, read_block: Callable[[Json], Json]) -> list[Json]:
    """Each keeps its cache marker, where litellm looks for it."""
    return each(holder, key, lambda block: read_block(block) | given(block, [_CACHE]))


def _last_block(message: Json) -> Json:
    if message.get("tool_calls"):
        last: Json = message["tool_calls"][-1]
    elif message["role"] != "tool" and isinstance(message["content"], list):
        last = message["content"][-1]
    else:
        last = message
    return last


def _plain(message: Json) -> Json:
    """As any server takes it, and the same wherever the client has moved its cache markers."""
    plain = _unmarked(message)
    if isinstance(plain["content"], list):
        plain["content"] = as_content([*map(_unmarked, plain["content"])])
    if "tool_calls" in plain:
        plain["tool_calls"] = [*map(_unmarked, plain["tool_calls"])]
    return plain


def _unmarked(block: Json) -> Json:
    return {key: value for key, value in block.items() if key != _CACHE}


def _turn(turn: Json) -> list[Json]:
    role = required(turn, "role", str)
    if role not in ("user", "assistant", "system"):
        raise unsupported(f"the role `{role}`", "use user or assistant")
    if not isinstance(turn.get("content"), list):
        return [{"role": role, "content": required(turn, "content", str)}]
    if role == "assistant":
        return [_assistant(_blocks(turn, "content", _assistant_block))]
    blocks = _blocks(turn, "content", _user_block)
    results = [block for block in blocks if "role" in block]
    parts = [block for block in blocks if "role" not in block]
    return [*results, {"role": role, "content": parts}] if parts else results


def _assistant(blocks: list[Json]) -> Json:
    text = [block for block in blocks if block["type"] == "text" and block["text"]]
    calls = [block for block in blocks if block["type"] == "function"]
    message: Json = {"role": "assistant", "content": text or (None if calls else "")}
    if calls:
        message["tool_calls"] = calls
    if thoughts := [block for block in blocks if block["type"] in _THINKING]:
        message["thinking_blocks"] = thoughts
    return message


def _assistant_block(block: Json) -> Json:
    match block.get("type"):
        case "tool_use":
            arguments = json.dumps(required(block, "input", dict), ensure_ascii=False)
            call = tool_call(required(block, "id", str), required(block, "name", str), arguments)
            return with_signature(call)
        case "text":
            return _part(block)
        case kind if kind in _THINKING:
            return given(block, ["type", "thinking", "signature", "data"])
        case other:
            raise unsupported(f"an assistant's block of type `{other}`")


def _user_block(block: Json) -> Json:
    """A tool's message, or a part of the user's."""
    if block.get("type") != "tool_result":
        return _part(block)
    content = _content(block, "content")
    if block.get("is_error"):
        content = _as_error(content)
    return {
        "role": "tool",
        "tool_call_id": plain_id(required(block, "tool_use_id", str)),
        "content": content,
    }


def _as_error(content: str | list[Json]) -> str | list[Json]:
    """The chat format has only the text to say that a call failed."""
    if isinstance(content, str):
        return ERROR + content.removeprefix(ERROR)
    first, *rest = content
    if first["type"] == "text":
        return [first | {"text": _as_error(first["text"])}, *rest]
    return [text_part(ERROR), *content]


def _content(holder: Json, key: str) -> str | list[Json]:
    if isinstance(holder.get(key), list):
        return _blocks(holder, key, _part) or ""
    return optional(holder, key, str)


def _part(block: Json) -> Json:
    kind = block.get("type")
    if kind == "text":
        return text_part(required(block, "text", str))
    if kind not in ("image", "document"):
        raise unsupported(f"a block of type `{kind}`")
    if optional(block, "citations", dict).get("enabled"):
        raise unsupported("`citations`")
    source = required(block, "source", dict)
    match kind, source.get("type"):
        case "image", "base64":
            return {"type": "image_url", "image_url": {"url": _data_url(source)}}
        case "image", "url":
            return {"type": "image_url", "image_url": {"url": required(source, "url", str)}}
        case "document", "base64":
            name = block.get("title") or "document.pdf"
            return {"type": "file", "file": {"file_data": _data_url(source), "filename": name}}
        case "document", "text":
            heading = [optional(block, key, str) for key in ("title", "context")]
            return text_part("\n".join([*filter(None, heading), required(source, "data", str)]))
        case _, other:
            raise unsupported(f"the {kind} source `{other}`", "send its data")


def _data_url(source: Json) -> str:
    return f"data:{required(source, 'media_type', str)};base64,{required(source, 'data', str)}"


def _tool(tool: Json) -> Json:
    if tool.get("type") not in (None, "custom"):
        raise unsupported_tool(tool["type"])
    return function_tool(tool, "input_schema")


def _settings(body: Json) -> Json:
    output = optional(body, "output_config", dict)
    refuse_others(output, ("format", "effort"), {})
    settings = given(body, _SAME)
    if stop := optional(body, "stop_sequences", list):
        settings["stop"] = stop
    if form := optional(output, "format", dict) or optional(body, "output_format", dict):
        schema = {"name": "answer", "schema": required(form, "schema", dict)}
        settings["response_format"] = {"type": "json_schema", "json_schema": schema}
    return settings


def _claudes_thinking(body: Json) -> Json:
    effort = given(optional(body, "output_config", dict), ["effort"])
    return given(body, ["thinking"]) | ({"output_config": effort} if effort else {})


def _effort(body: Json) -> str | None:
    """The chat format has levels in place of a budget. litellm's are 1024, 2048 and 4096 tokens."""
    thinking = optional(body, "thinking", dict)
    if effort := optional(optional(body, "output_config", dict), "effort", str):
        return effort
    match thinking:
        case {"type": "enabled", "budget_tokens": int(tokens)}:
            return "low" if tokens < 2048 else "medium" if tokens < 4096 else "high"
        case {"type": "adaptive"}:
            return "high"
        case _:
            return None


def _tool_choice(choice: Json) -> Json:
    settings: Json = {}
    match choice.get("type"):
        case None:
            pass
        case "auto" | "none" as kind:
            settings["tool_choice"] = kind
        case "any":
            settings["tool_choice"] = "required"
        case "tool":
            function = {"name": required(choice, "name", str)}
            settings["tool_choice"] = {"type": "function", "function": function}
        case other:
            raise unsupported(f"a `tool_choice` of type `{other}`", "use auto, any, tool or none")
    if choice.get("disable_parallel_tool_use"):
        settings["parallel_tool_calls"] = False
    return settings
