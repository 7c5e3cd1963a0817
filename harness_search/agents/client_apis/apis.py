"""Every API that a client may speak."""

from harness_search.agents.client_apis.anthropic_messages import AnthropicMessages
from harness_search.agents.client_apis.chat_completions import ChatCompletions
from harness_search.agents.client_apis.protocol import ClientApi
from harness_search.agents.client_apis.responses import Responses

APIS: tuple[ClientApi, ...] = (ChatCompletions(), Responses(), AnthropicMessages())
