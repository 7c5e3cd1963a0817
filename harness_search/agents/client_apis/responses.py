"""OpenAI's Responses API, without stored responses."""

import json
import time
from collections.abc import Iterable, Iterator

from harness_search.agents.client_apis import responses_input
from harness_search.agents.client_apis.chat_completions import openai_error
from harness_search.agents.client_apis.protocol import ClientReply, ClientRequest
from harness_search.agents.client_apis.reading import given
from harness_search.agents.client_apis.streams import (
    Block,
    BlockStream,
    Change,
    chunks_of,
    named_event,
    new_id,
)
from harness_search.common.data import Json

_ECHOED = ("instructions", "metadata", "max_output_tokens", "temperature", "top_p", "text")
_DEFAULTS: Json = {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}


class Responses:
    path = "/v1/responses"

    def read(self, body: Json) -> ClientRequest:
        return responses_input.read(body)

    def write(self, request: ClientRequest, reply: ClientReply) -> Json:
        *_, last = _events(request, chunks_of(reply), reply.id)
        return dict(last["response"])

    def write_events(self, request: ClientRequest, reply: ClientReply) -> Iterator[str]:
        return _numbered(_events(request, chunks_of(reply), reply.id))

    def relay_events(self, request: ClientRequest, chunks: Iterable[Json]) -> Iterator[str]:
        return _numbered(_events(request, chunks, new_id("resp")))

    def error(self, status: int, message: str) -> Json:
        return openai_error(status, message)

    def error_event(self, status: int, message: str) -> str:
        # The API puts the fields at the top, but OpenAI's client raises only on an `error` key.
        body = openai_error(status, message)
        return named_event(body["error"] | body | {"type": "error"})


def _numbered(events: Iterable[Json]) -> Iterator[str]:
    return (named_event(event | {"sequence_number": n}) for n, event in enumerate(events))


def _events(request: ClientRequest, chunks: Iterable[Json], response_id: str) -> Iterator[Json]:
    response = _DEFAULTS | given(request.body, [*_ECHOED, *_DEFAULTS])
    response |= {"id": response_id, "object": "response", "created_at": int(time.time())}
    response |= {"model": request.model, "status": "in_progress", "output": [], "store": False}
    response |= {"error": None, "incomplete_details": None, "usage": None}
    yield {"type": "response.created", "response": response}
    yield {"type": "response.in_progress", "response": response}

    stream, output, suffix = BlockStream(with_reasoning=True), [], new_id("")
    for change in stream.changes(chunks):
        for event in _item_events(change, f"{suffix}{change.index}"):
            yield event | {"type": f"response.{event['type']}", "output_index": change.index}
            if event["type"] == "output_item.done":
                output.append(event["item"])

    reason, usage = _INCOMPLETE.get(stream.finish_reason), stream.usage
    status = "incomplete" if reason else "completed"
    end: Json = {"status": status, "output": output}
    end["incomplete_details"] = {"reason": reason} if reason else None
    end["usage"] = {
        "input_tokens": usage.input_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.output_tokens,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": usage.input_tokens + usage.output_tokens,
    }
    yield {"type": f"response.{status}", "response": response | end}


def _item_events(change: Change, suffix: str) -> Iterator[Json]:
    match change.block.kind:
        case "call":
            return _call_events(change, f"fc{suffix}")
        case "text" | "refusal":
            return _text_events(change, f"msg{suffix}")
        case _:
            return _reasoning_events(change, change.block.id or f"rs{suffix}")


def _reasoning_events(change: Change, item_id: str) -> Iterator[Json]:
    block = change.block
    item: Json = {"type": "reasoning", "id": item_id, "summary": []}
    where: Json = {"item_id": item_id, "summary_index": 0}
    part = {"type": "summary_text", "text": block.text}
    if change.what == "start":
        yield {"type": "output_item.added", "item": item}
    elif change.what == "more":
        if change.text == block.text:  # the first piece
            yield where | {"type": "reasoning_summary_part.added", "part": part | {"text": ""}}
        yield where | {"type": "reasoning_summary_text.delta", "delta": change.text}
    else:
        if block.text:
            yield where | {"type": "reasoning_summary_text.done", "text": block.text}
            yield where | {"type": "reasoning_summary_part.done", "part": part}
        kept = block.signature or None
        if kept and block.kind != "reasoning":
            kept = responses_input.CLAUDES_THINKING + json.dumps(block.as_thinking())
        done = {"summary": [part] if block.text else [], "encrypted_content": kept}
        yield {"type": "output_item.done", "item": item | done}


def _call_events(change: Change, item_id: str) -> Iterator[Json]:
    block = change.block
    item = {"type": "function_call", "id": item_id, "call_id": block.id, "name": block.name}
    if change.what == "start":
        empty = {"arguments": "", "status": "in_progress"}
        yield {"type": "output_item.added", "item": item | empty}
    elif change.what == "more":
        yield {"type": "function_call_arguments.delta", "item_id": item_id, "delta": change.text}
    else:
        whole = {"name": block.name, "arguments": block.text}
        yield {"type": "function_call_arguments.done", "item_id": item_id} | whole
        yield {"type": "output_item.done", "item": item | whole | {"status": "completed"}}


def _text_events(change: Change, item_id: str) -> Iterator[Json]:
    item: Json = {"type": "message", "id": item_id, "role": "assistant"}
    where: Json = {"item_id": item_id, "content_index": 0}
    part = _part(change.block)
    if change.what == "start":
        yield {"type": "output_item.added", "item": item | {"content": [], "status": "in_progress"}}
        yield where | {"type": "content_part.added", "part": _part(Block(change.block.kind))}
    elif change.what == "more":
        yield where | {"type": f"{part['type']}.delta", "delta": change.text, "logprobs": []}
    else:
        whole = given(part, ["text", "refusal"])
        yield where | whole | {"type": f"{part['type']}.done", "logprobs": []}
        yield where | {"type": "content_part.done", "part": part}
        done = {"content": [part], "status": "completed"}
        yield {"type": "output_item.done", "item": item | done}


def _part(block: Block) -> Json:
    if block.kind == "refusal":
        return {"type": "refusal", "refusal": block.text}
    return {"type": "output_text", "text": block.text, "annotations": []}
