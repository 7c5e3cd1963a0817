"""Anthropic's count of a request's tokens. It is an estimate, as any model may answer."""

from harness_search.agents.client_apis.anthropic_messages import AnthropicMessages
from harness_search.agents.client_apis.reading import parse_body
from harness_search.common.data import Json
from harness_search.models.exchange import Request
from harness_search.models.wire.completion import estimated_usage

API = AnthropicMessages()
PATH = f"{API.path}/count_tokens"


def count_tokens(body: bytes) -> Json:
    request = API.read(parse_body(body))
    usage = estimated_usage(Request(request.messages, request.tools), 0)
    return {"input_tokens": usage.input_tokens}
