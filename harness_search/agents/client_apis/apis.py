"""Every API that a client may speak."""

from harness_search.agents.client_apis.chat_completions import ChatCompletions
from harness_search.agents.client_apis.protocol import ClientApi

APIS: tuple[ClientApi, ...] = (ChatCompletions(),)
