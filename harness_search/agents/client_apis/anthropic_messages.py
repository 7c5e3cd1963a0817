"""Anthropic's Messages API."""

from collections.abc import Iterable, Iterator

from harness_search.agents.client_apis import anthropic_input
from harness_search.agents.client_apis.protocol import ClientReply, ClientRequest
from harness_search.agents.client_apis.streams import (
    Block,
    BlockStream,
    Change,
    chunks_of,
    json_object,
    named_event,
    new_id,
)
from harness_search.common.data import Json
from harness_search.models.usage import Usage

_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class AnthropicMessages:
    path = "/v1/messages"

    def read(self, body: Json) -> ClientRequest:
        return anthropic_input.read(body)

    def write(self, request: ClientRequest, reply: ClientReply) -> Json:
        stream = BlockStream()
        changes = stream.changes(chunks_of(reply))
        content = [_content(change.block) for change in changes if change.what == "stop"]
        end = {"content": content, "stop_reason": _stop_reason(stream)}
        return _empty_message(request, reply.id, reply.usage) | end

    def write_events(self, request: ClientRequest, reply: ClientReply) -> Iterator[str]:
        start = _empty_message(request, reply.id, reply.usage)
        return map(named_event, _events(start, chunks_of(reply)))

    def relay_events(self, request: ClientRequest, chunks: Iterable[Json]) -> Iterator[str]:
        return map(named_event, _events(_empty_message(request, new_id("msg"), Usage()), chunks))

    def error(self, status: int, message: str) -> Json:
        kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        error: Json = {"type": kind, "message": message}
        if anthropic_input.NO_THREADS in message:  # the SDK's tool runner then goes on without one
            error["details"] = {"error_code": "thread_unsupported_request"}
        return {"type": "error", "error": error}

    def error_event(self, status: int, message: str) -> str:
        return named_event(self.error(status, message))


def _empty_message(request: ClientRequest, message_id: str, usage: Usage) -> Json:
    return {
        "id": message_id,
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": [],
        "stop_reason": None,
        "stop_sequence": None,
        "usage": _usage(usage),
    }


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.input_tokens - usage.cached_tokens,
        "cache_read_input_tokens": usage.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": usage.output_tokens,
    }


def _stop_reason(stream: BlockStream) -> str:
    kinds = {block.kind for block in stream.blocks}
    if stream.finish_reason == "length":
        return "max_tokens"
    if stream.finish_reason == "content_filter" or "refusal" in kinds:
        return "refusal"
    return "tool_use" if "call" in kinds else "end_turn"


def _content(block: Block) -> Json:
    match block.kind:
        case "call":
            arguments = json_object(block.text)
            if arguments is None:  # `input` must be an object, and an empty one might be run
                arguments = {"INVALID_JSON": block.text}
            return {"type": "tool_use", "id": block.id, "name": block.name, "input": arguments}
        case "thinking" | "redacted_thinking":
            return block.as_thinking()
        case _:
            return {"type": "text", "text": block.text}


def _events(start: Json, chunks: Iterable[Json]) -> Iterator[Json]:
    yield {"type": "message_start", "message": start}
    stream = BlockStream()
    for change in stream.changes(chunks):
        yield from (event | {"index": change.index} for event in _block_events(change))
    delta = {"stop_reason": _stop_reason(stream), "stop_sequence": None}
    yield {"type": "message_delta", "delta": delta, "usage": _usage(stream.usage)}
    yield {"type": "message_stop"}


def _block_events(change: Change) -> Iterator[Json]:
    block = change.block
    if change.what == "start":
        data = block.signature if block.kind == "redacted_thinking" else ""
        empty = Block(block.kind, "{}" if block.kind == "call" else "", block.id, block.name, data)
        yield {"type": "content_block_start", "content_block": _content(empty)}
    elif change.what == "stop":
        if block.kind == "thinking":
            yield _delta("signature", signature=block.signature)
        yield {"type": "content_block_stop"}
    elif block.kind == "call":
        yield _delta("input_json", partial_json=change.text)
    elif block.kind == "thinking":
        yield _delta("thinking", thinking=change.text)
    else:
        yield _delta("text", text=change.text)


def _delta(kind: str, **fields: str) -> Json:
    return {"type": "content_block_delta", "delta": {"type": f"{kind}_delta", **fields}}
