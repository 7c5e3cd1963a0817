"""OpenAI's chat format, as far as a workflow has a use for it."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from harness_search.agents.client_apis.streams import chat_usage
from harness_search.common.data import Json
from harness_search.common.errors import BadInput, one_line
from harness_search.deploy.source import Served
from harness_search.harness.step.messages import SYSTEM_ROLES
from harness_search.models.usage import Usage

_ROLES = (*SYSTEM_ROLES, "user", "assistant")
_SAMPLING = {"temperature", "top_p", "top_k", "min_p", "seed", "max_tokens", "verbosity"}
_SAMPLING |= {"max_completion_tokens", "reasoning_effort", "parallel_tool_calls"}
_SAMPLING |= {"frequency_penalty", "presence_penalty", "repetition_penalty"}
_BOOKKEEPING = {"user", "safety_identifier", "store", "service_tier"}
_BOOKKEEPING |= {"prompt_cache_key", "prompt_cache_retention"}
_IGNORED = _SAMPLING | _BOOKKEEPING
"""The harness chooses the sampling. None of these fields says what to do, or how to answer."""
_DEFAULTS: Json = {
    "tool_choice": "auto",
    "response_format": {"type": "text"},
    "modalities": ["text"],
}
_DEFAULTS |= {"logit_bias": {}}


class _Message(BaseModel):
    role: str
    content: str | list[Json] | None = None
    tool_calls: Any = None
    function_call: Any = None

    @property
    def text(self) -> str | None:
        """None if it holds anything else, such as an image."""
        content = self.content or ""
        parts: list[Any] = [content] if isinstance(content, str) else [*map(_text, content)]
        return "\n".join(parts) if all(isinstance(part, str) for part in parts) else None

    @property
    def is_spoken(self) -> bool:
        has_calls = bool(self.tool_calls or self.function_call)
        return self.role in _ROLES and self.text is not None and not has_calls

    def only_repeats(self, instructions: str) -> bool:
        is_system = self.role in SYSTEM_ROLES
        return (
            is_system and self.text is not None and self.text.split() in ([], instructions.split())
        )


class _StreamOptions(BaseModel):
    include_usage: bool | None = None


class Chat(BaseModel):
    model_config = ConfigDict(extra="allow")

    messages: list[_Message] = Field(min_length=1)
    model: str = ""
    n: Literal[1] | None = None
    stream: bool | None = None
    stream_options: _StreamOptions | None = None
    metadata: dict[str, Any] | None = None

    def conversation(self, instructions: str) -> list[Json]:
        """The case's messages. Raises BadInput if the request asks for more than they can carry."""
        last = self.messages[-1]
        if last.role != "user" or last.text is None:
            raise BadInput("the last message must be the user's, and hold text alone")
        if not last.text.strip():
            raise BadInput("the last message is empty")
        # A client that could supply tool results could satisfy the hooks that guard a write.
        if not all(message.is_spoken for message in self.messages):
            raise BadInput(
                "this server runs its own tools, and takes only the text of system, user and "
                "assistant messages; leave the rest out, or use `harness-search proxy`"
            )
        if refused := sorted(self._asked_for - _IGNORED):
            raise BadInput(
                f"this server cannot honour {one_line(', '.join(refused))}; leave that out, as the "
                "task and the harness decide the tools and the form of the answer"
            )
        kept = (message for message in self.messages if not message.only_repeats(instructions))
        return [{"role": message.role, "content": message.text} for message in kept]

    @property
    def ignored(self) -> list[str]:
        return sorted(_IGNORED & (self.model_extra or {}).keys())

    @property
    def _asked_for(self) -> set[str]:
        """The other fields, unless they are empty or state a default."""
        given = (self.model_extra or {}).items()
        return {n for n, value in given if value not in (None, False, "", [], _DEFAULTS.get(n))}


@dataclass(frozen=True)
class Answer:
    """What a reply needs of a case, which is little enough to keep for a repeated request."""

    id: str
    version: str
    text: str
    usage: Usage
    handover: str | None
    failure: str | None
    unfamiliar: str | None

    @classmethod
    def of(cls, case: Served) -> Self:
        done = case.trajectory
        notes = done.handover, done.failure, done.unfamiliar
        return cls(case.id, case.version, case.answer, done.usage, *notes)


def completion(chat: Chat, answer: Answer) -> Json:
    message = {"role": "assistant", "content": answer.text}
    choice = {"index": 0, "message": message, "finish_reason": "stop"}
    return _head(chat, answer, "chat.completion") | {
        "choices": [choice],
        "usage": chat_usage(answer.usage),
    }


def events(chat: Chat, answer: Answer) -> Iterator[str]:
    """The answer comes in one piece, as hooks and the fallback must see it whole first."""
    head, delta = _head(chat, answer, "chat.completion.chunk"), {"role": "assistant"}
    chunks: list[Json] = [
        {"choices": [{"index": 0, "delta": said, "finish_reason": reason}]}
        for said, reason in ((delta | {"content": answer.text}, None), ({}, "stop"))
    ]
    if chat.stream_options and chat.stream_options.include_usage:
        chunks.append({"choices": [], "usage": chat_usage(answer.usage)})
    yield from (f"data: {json.dumps(head | chunk)}\n\n" for chunk in chunks)
    yield "data: [DONE]\n\n"


def _text(part: Json) -> Any:
    return part.get("text") if part.get("type") == "text" else None


def _head(chat: Chat, answer: Answer, kind: str) -> Json:
    return {
        "id": answer.id,
        "object": kind,
        "created": int(time.time()),
        "model": chat.model,
        "system_fingerprint": answer.version,
    }
