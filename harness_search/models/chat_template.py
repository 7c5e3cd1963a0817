"""Sends as text what a server's chat template would drop."""

from harness_search.core.data import Json
from harness_search.models import text_tools
from harness_search.models.exchange import Reply, Request
from harness_search.models.local import LocalServer
from harness_search.models.model import Model


class ChatTemplate:
    def __init__(self, model: Model, local: LocalServer | None, server: Json | None) -> None:
        """`server` has the `model`, `api_base` and `api_key` of an OpenAI-compatible server."""
        self._text_tools = local is not None and not local.has_tool_template

    def encode(self, request: Request) -> Request:
        return text_tools.encode(request) if self._text_tools else request

    def decode(self, reply: Reply, request: Request) -> Reply:
        return text_tools.decode(reply, request) if self._text_tools else reply
