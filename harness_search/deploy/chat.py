"""OpenAI's chat format, as far as a workflow has a use for it."""

import json
import time
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import BaseModel, Field

from harness_search.core.data import Json
from harness_search.core.errors import BadInput
from harness_search.deploy.source import Served

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class _Message(BaseModel):
    role: str
    content: str | list[Json] | None = None


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class Chat(BaseModel):
    """Other fields are ignored: the harness chooses the tools and the sampling."""

    messages: list[_Message] = Field(min_length=1)
    model: str = ""
    n: Literal[1] | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    metadata: dict[str, Any] | None = None

    @property
    def input(self) -> str:
        """The last message is the case. The harness stands in for all before it."""
        last = self.messages[-1]
        content = last.content or ""
        parts: list[Any] = [content] if isinstance(content, str) else [*map(_text, content)]
        if last.role != "user" or not all(isinstance(part, str) for part in parts):
            raise BadInput("the last message must be the user's, and hold text alone")
        if not (text := "\n".join(parts)).strip():
            raise BadInput("the last message is empty")
        return text


def completion(chat: Chat, case: Served) -> Json:
    message = {"role": "assistant", "content": case.answer}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    return _head(chat, case, "chat.completion") | {"choices": [choice], "usage": _usage(case)}


def events(chat: Chat, case: Served) -> Iterator[str]:
    """The answer comes in one piece, as hooks and the fallback must see it whole first."""
    head, delta = _head(chat, case, "chat.completion.chunk"), {"role": "assistant"}
    chunks: list[Json] = [
        {"choices": [{"index": 0, "delta": said, "finish_reason": reason}]}
        for said, reason in ((delta | {"content": case.answer}, None), ({}, "stop"))
    ]
    if chat.stream_options and chat.stream_options.include_usage:
        chunks.append({"choices": [], "usage": _usage(case)})
    yield from (f"data: {json.dumps(head | chunk)}\n\n" for chunk in chunks)
    yield "data: [DONE]\n\n"


def error(status: int, message: str) -> Json:
    kind = _ERROR_TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}


def _text(part: Json) -> Any:
    return part.get("text") if part.get("type") == "text" else None


def _head(chat: Chat, case: Served, kind: str) -> Json:
    return {
        "id": case.id,
        "object": kind,
        "created": int(time.time()),
        "model": chat.model,
        "system_fingerprint": case.version,
    }


def _usage(case: Served) -> Json:
    usage = case.trajectory.usage
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
    }
