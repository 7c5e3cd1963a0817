"""One request to the proxy, and what is known of its reply."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field

from harness_search.agents.client_apis.protocol import ClientApi
from harness_search.deploy.supervisors import Capped
from harness_search.runs.roles import MODEL

CHAT_PATH = "/v1/chat/completions"


@dataclass
class Exchange:
    api: ClientApi
    body: bytes
    keys: Sequence[str]
    """Those that the client sent."""
    supervisor: Capped
    id: str = field(default_factory=lambda: f"chatcmpl-{uuid.uuid4().hex}")
    headers: dict[str, str] = field(default_factory=dict)
    role: str = MODEL
    """Of the model that was called last."""
    met_outage: bool = False
    """The small model was down."""
