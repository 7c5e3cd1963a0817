"""OpenAI's Chat Completions, which is also the form used inside."""

import json
import time
from collections.abc import Iterable, Iterator

from harness_search.agents.client_apis.protocol import ClientReply, ClientRequest
from harness_search.agents.client_apis.reading import (
    each,
    function_tool,
    given,
    optional,
    refuse_others,
    required,
    unsupported,
    unsupported_tool,
)
from harness_search.agents.client_apis.streams import chat_usage, chunks_of, finish_reason, new_id
from harness_search.common.data import Json
from harness_search.common.errors import BadInput

# Only what is listed goes on: litellm reads other names as its own options, such as `api_base`.
_SETTINGS = (
    *("temperature", "top_p", "seed", "stop", "max_tokens", "max_completion_tokens", "logit_bias"),
    *("frequency_penalty", "presence_penalty", "reasoning_effort", "verbosity", "prediction"),
    *("tool_choice", "parallel_tool_calls", "response_format"),
    *("user", "safety_identifier", "store", "metadata", "service_tier"),
    *("prompt_cache_key", "prompt_cache_retention"),
    *("top_k", "min_p", "repetition_penalty", "chat_template_kwargs", "thinking"),  # not OpenAI's
)
_KNOWN = {"model", "messages", "tools", "stream", "stream_options", *_SETTINGS}
_ROLES = ("system", "developer", "user", "assistant", "tool")
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ChatCompletions:
    path = "/v1/chat/completions"

    def read(self, body: Json) -> ClientRequest:
        refuse_others(body, _KNOWN, {"n": 1, "modalities": ["text"]})
        if not (messages := each(body, "messages", _message)):
            raise BadInput("`messages` must hold at least one message")
        optional(body, "stream_options", dict)
        optional(body, "response_format", dict)
        model, stream = optional(body, "model", str), optional(body, "stream", bool)
        tools = each(body, "tools", _tool)
        return ClientRequest(messages, tools, given(body, _SETTINGS), model, stream, body)

    def write(self, request: ClientRequest, reply: ClientReply) -> Json:
        message = {"content": None} | reply.message | {"role": "assistant"}
        choice = {"index": 0, "message": message, "finish_reason": finish_reason(reply)}
        body = {"id": reply.id, "choices": [choice], "usage": chat_usage(reply.usage)}
        return _head(request, "chat.completion") | body

    def write_events(self, request: ClientRequest, reply: ClientReply) -> Iterator[str]:
        return self.relay_events(request, chunks_of(reply))

    def relay_events(self, request: ClientRequest, chunks: Iterable[Json]) -> Iterator[str]:
        head = _head(request, "chat.completion.chunk")
        wants_usage = (request.body.get("stream_options") or {}).get("include_usage")
        for chunk in chunks:
            if wants_usage:
                yield _event(head | chunk)
            elif chunk.get("choices"):  # a client that did not ask for usage may read choices[0]
                yield _event(head | {key: chunk[key] for key in chunk if key != "usage"})
        yield "data: [DONE]\n\n"

    def error(self, status: int, message: str) -> Json:
        return openai_error(status, message)

    def error_event(self, status: int, message: str) -> str:
        return _event(openai_error(status, message))


def openai_error(status: int, message: str) -> Json:
    kind = _ERROR_TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def _event(data: Json) -> str:
    return f"data: {json.dumps(data)}\n\n"


def _head(request: ClientRequest, kind: str) -> Json:
    created = int(time.time())
    return {"id": new_id("chatcmpl"), "object": kind, "created": created, "model": request.model}


def _message(message: Json) -> Json:
    role = required(message, "role", str)
    if role not in _ROLES:
        raise unsupported(f"the role `{role}`", f"use one of {', '.join(_ROLES)}")
    if message.get("function_call"):
        raise unsupported("`function_call`", "use `tool_calls`")
    if role == "tool":
        required(message, "tool_call_id", str)
    if not isinstance(message.get("content"), str | list | None):
        raise BadInput("`content` must be text or a list of parts")
    if isinstance(message.get("content"), list):
        each(message, "content", _check_part)
    each(message, "tool_calls", _check_call)
    return message


def _check_part(part: Json) -> None:
    if required(part, "type", str) == "text":
        required(part, "text", str)


def _check_call(call: Json) -> None:
    required(call, "id", str)
    function = required(call, "function", dict)
    required(function, "name", str)
    required(function, "arguments", str)


def _tool(tool: Json) -> Json:
    if tool.get("type") != "function":
        raise unsupported_tool(tool.get("type"))
    function_tool(required(tool, "function", dict), "parameters")
    return tool
