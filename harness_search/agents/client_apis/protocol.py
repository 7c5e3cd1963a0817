"""What each API does. Messages, tools, settings and chunks are in OpenAI's chat format."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from harness_search.common.data import Json
from harness_search.models.exchange import Request
from harness_search.models.usage import Usage


@dataclass(frozen=True)
class ClientRequest:
    messages: Sequence[Json]
    tools: Sequence[Json] = ()
    settings: Json = field(default_factory=dict)
    """Such as `temperature`, `max_tokens`, `tool_choice` and `response_format`."""
    model: str = ""
    stream: bool = False
    body: Json = field(default_factory=dict)
    """As the client sent it."""
    for_claude: Request | None = None
    """With what only Claude takes, such as cache markers and a thinking budget."""

    def for_model(self, name: str) -> Request:
        """What the model of this name is sent when no harness applies."""
        if self.for_claude and ("claude" in name or name.startswith("anthropic/")):
            return self.for_claude
        return Request(self.messages, self.tools, self.settings)


@dataclass(frozen=True)
class ClientReply:
    id: str
    message: Json
    usage: Usage = field(default_factory=Usage)
    cut_off: bool = False


class ClientApi(Protocol):
    path: str
    """Where it is posted, such as /v1/chat/completions."""

    def read(self, body: Json) -> ClientRequest:
        """Raises BadInput for what is malformed, or would be lost."""

    def write(self, request: ClientRequest, reply: ClientReply) -> Json: ...

    def write_events(self, request: ClientRequest, reply: ClientReply) -> Iterator[str]:
        """A whole reply as server-sent events."""

    def relay_events(self, request: ClientRequest, chunks: Iterable[Json]) -> Iterator[str]:
        """A model's stream as server-sent events, each as soon as its chunk has come."""

    def error(self, status: int, message: str) -> Json: ...

    def error_event(self, status: int, message: str) -> str:
        """Ends a stream that has begun, so that the client raises an error."""
