"""One call to a model: the request, the reply, and the ways it can fail."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, Self

from harness_search.common.data import Json
from harness_search.models.held import Holds
from harness_search.models.usage import Usage

REASONING_FIELDS = (
    *("reasoning_content", "reasoning"),  # the text, under either name
    *("thinking_blocks", "reasoning_items", "reasoning_details"),  # Claude, OpenAI, OpenRouter
    *("reasoning_opaque", "reasoning_text", "encrypted_content"),  # Copilot, Volcengine
    *("extra_content", "provider_specific_fields"),  # Gemini's signatures
)
"""Where an assistant's message holds reasoning. Only the model that wrote it may get it back."""
TOOL_SETTINGS = ("tool_choice", "parallel_tool_calls")
"""Servers refuse these in a request without tools."""


@dataclass(frozen=True)
class Embedding:
    """Asks for a vector of each text. The reply's message has them as `vectors`."""

    model: str
    texts: Sequence[str]
    keep: bool = False
    """The texts are a bank's."""


@dataclass(frozen=True)
class Request:
    """Messages and tools are in OpenAI's chat format."""

    messages: Sequence[Json]
    tools: Sequence[Json] = ()
    settings: Json = field(default_factory=dict)
    chosen: tuple[str, ...] = ()
    """The settings that a harness chose, as against the model's own. The client fills it in."""
    calls_only: bool = False
    """A reply in text will be refused, whatever the settings allow."""
    held: Holds = field(default_factory=dict)
    """The values that the tools' parameters may take. A server may not enforce it."""
    embedding: Embedding | None = None
    """In place of messages. It goes to the model that it names, whichever is asked."""

    @cached_property
    def as_json(self) -> tuple[str, str]:
        """The messages and the tools, encoded once for both the cache key and the server."""
        return json.dumps(self.messages, default=str), json.dumps(self.tools, default=str)


@dataclass(frozen=True)
class Reply:
    message: Json
    usage: Usage
    cut_off: bool = False
    overflow: bool = False
    """The request did not fit the model's context, so there is no message."""
    repairs: tuple[str, ...] = ()
    is_estimated: bool = False
    """The server gave no usage, so the budget is charged the most that the call could cost."""
    refusal: str = ""
    """Why the server will not serve this harness or case. There is then no message."""
    logprobs: tuple[float, ...] = ()
    """Of each token, if they were asked for and given."""

    def after(self, *repairs: str, **fields: Any) -> Self:
        """With these repairs counted, and these fields of the message changed."""
        if not repairs and not fields:
            return self
        message = {name: value for name, value in (self.message | fields).items() if value}
        return replace(self, message=message, repairs=(*self.repairs, *map(str, repairs)))

    @property
    def text(self) -> str:
        return str(self.message.get("content") or "")

    @property
    def tool_calls(self) -> list[Json]:
        return list(self.message.get("tool_calls") or ())


class CallFailed(Exception):
    """One attempt failed. The message is one line with the remedy, and holds no key."""

    def __init__(
        self,
        message: str,
        kind: Literal["final", "passing", "rate_limit", "timeout", "unreachable"],
        *,
        is_refusal: bool = False,
        maybe_billed: bool = False,
        billed_usd: float = 0.0,
        retry_after_s: float = 0.0,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.is_refusal = is_refusal
        """The server works, and may serve requests of another form."""
        self.maybe_billed, self.billed_usd = maybe_billed, billed_usd
        self.retry_after_s = retry_after_s


class RequestRefused(Exception):
    """The server refused a request, perhaps for something that a harness added to it."""

    def __init__(self, control: Request, reply: Reply) -> None:
        self.control = control
        """The request without those additions."""
        self.reply = reply
        """What the harness gets, if it proves to be at fault."""


def tool_call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
