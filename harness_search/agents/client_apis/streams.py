"""Chat chunks: made from a whole reply, and regrouped as the blocks that other APIs stream."""

import json
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal

from harness_search.agents.client_apis.call_ids import signed_id
from harness_search.agents.client_apis.protocol import ClientReply
from harness_search.common.data import Json
from harness_search.models.usage import Usage


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


def named_event(data: Json) -> str:
    return f"event: {data['type']}\ndata: {json.dumps(data)}\n\n"


def finish_reason(reply: ClientReply) -> str:
    if reply.cut_off:
        return "length"
    return "tool_calls" if reply.message.get("tool_calls") else "stop"


def chat_usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }


def chunks_of(reply: ClientReply) -> list[Json]:
    delta: Json = reply.message | {"role": "assistant"}
    if calls := delta.pop("tool_calls", None):
        delta["tool_calls"] = [call | {"index": index} for index, call in enumerate(calls)]
    chunks: list[Json] = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason(reply)}]},
        {"choices": [], "usage": chat_usage(reply.usage)},
    ]
    return [{"id": reply.id} | chunk for chunk in chunks]


def json_object(text: str) -> Json | None:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


type Kind = Literal["text", "refusal", "call", "thinking", "redacted_thinking", "reasoning"]


@dataclass
class Block:
    kind: Kind
    text: str = ""
    """For a call, its arguments."""
    id: str = ""
    name: str = ""
    signature: str = ""
    """What lets Claude check its own thinking, or all of it where that is encrypted."""

    def as_thinking(self) -> Json:
        if self.kind == "redacted_thinking":
            return {"type": self.kind, "data": self.signature}
        return {"type": self.kind, "thinking": self.text, "signature": self.signature}


@dataclass(frozen=True)
class Change:
    what: Literal["start", "more", "stop"]
    index: int
    block: Block
    text: str = ""


@dataclass
class BlockStream:
    """Gives one block at a time, though a model may interleave the arguments of its calls."""

    blocks: list[Block] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    finish_reason: str = ""
    with_reasoning: bool = False
    """Whether OpenAI's reasoning items become blocks. Claude's thinking always does."""
    _calls: dict[int, Block] = field(default_factory=dict)
    _ids: dict[int, str] = field(default_factory=dict)
    """As the model gave them."""
    _current: int = 0
    _sent: int | None = None
    """How much of the current block's text has been given. None until it has started."""

    def changes(self, chunks: Iterable[Json]) -> Iterator[Change]:
        for chunk in chunks:
            self.add(chunk)
            yield from self._advance(ended=False)
        yield from self._advance(ended=True)

    def add(self, chunk: Json) -> None:
        if usage := chunk.get("usage"):
            self.usage = Usage(
                input_tokens=usage.get("prompt_tokens") or 0,
                cached_tokens=(usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
                output_tokens=usage.get("completion_tokens") or 0,
            )
        for choice in chunk.get("choices") or ():
            self.finish_reason = choice.get("finish_reason") or self.finish_reason
            delta = choice.get("delta") or {}
            for thought in delta.get("thinking_blocks") or ():
                self._add_thought(thought)
            for item in (self.with_reasoning and delta.get("reasoning_items")) or ():
                self._add_reasoning(item)
            if delta.get("content"):
                self._last("text").text += delta["content"]
            if delta.get("refusal"):
                self._last("refusal").text += delta["refusal"]
            for call in delta.get("tool_calls") or ():
                self._add_call(call)

    def _last(self, kind: Kind) -> Block:
        if not self.blocks or self.blocks[-1].kind != kind or self.blocks[-1].signature:
            self.blocks.append(Block(kind))
        return self.blocks[-1]

    def _add_thought(self, thought: Json) -> None:
        block = self._last("redacted_thinking" if thought.get("data") else "thinking")
        block.signature = thought.get("signature") or thought.get("data") or ""
        text = thought.get("thinking") or ""
        if not (block.signature and text == block.text):  # litellm repeats it with the signature
            block.text += text

    def _add_reasoning(self, item: Json) -> None:
        text = "\n\n".join(part["text"] for part in item.get("summary") or ())
        encrypted = item.get("encrypted_content") or ""
        self.blocks.append(Block("reasoning", text, item.get("id") or "", signature=encrypted))

    def _add_call(self, call: Json) -> None:
        index, function = call.get("index") or 0, call.get("function") or {}
        block = self._calls.get(index)
        # Some servers give every call the index 0.
        if block is None or (
            function.get("name") and call.get("id") not in (None, "", self._ids[index])
        ):
            self._ids[index] = call.get("id") or new_id("call")
            block = self._calls[index] = Block("call", id=signed_id(self._ids[index], call))
            self.blocks.append(block)
        block.name = block.name or function.get("name") or ""
        block.text += function.get("arguments") or ""

    def _advance(self, ended: bool) -> Iterator[Change]:
        while self._current < len(self.blocks):
            index, block = self._current, self.blocks[self._current]
            is_call = block.kind == "call"
            if is_call and not block.name and not ended:
                return
            if self._sent is None:
                self._sent = 0
                yield Change("start", index, block)
            if is_call and ended and not block.text:
                block.text = "{}"
            if more := block.text[self._sent :]:
                self._sent = len(block.text)
                yield Change("more", index, block, more)
            is_last = block is self.blocks[-1]
            if not ended and (is_last or (is_call and json_object(block.text) is None)):
                return
            yield Change("stop", index, block)
            self._current, self._sent = index + 1, None
