"""One call to a model: the request, the reply, and the ways it can fail."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness_search.core.data import Json
from harness_search.core.trajectory import Usage


@dataclass(frozen=True)
class Request:
    """Messages and tools are in OpenAI's chat format."""

    messages: Sequence[Json]
    tools: Sequence[Json] = ()
    settings: Json = field(default_factory=dict)


@dataclass(frozen=True)
class Reply:
    message: Json
    usage: Usage
    cut_off: bool = False
    overflow: bool = False
    """The request did not fit the model's context, so there is no message."""
    repairs: tuple[str, ...] = ()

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
        *,
        transient: bool,
        maybe_billed: bool = False,
        refused: bool = False,
        retry_after_s: float | None = None,
    ) -> None:
        super().__init__(message)
        self.transient = transient
        self.maybe_billed = maybe_billed
        self.refused = refused
        """Nothing listens at the address."""
        self.retry_after_s = retry_after_s


def tool_call(call_id: str, name: str, arguments: str) -> Json:
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
