"""One call to a hosted provider, through litellm, which is imported on first use."""

import json
import logging
import os
import warnings
from collections.abc import Iterator
from functools import cache
from typing import Any

from harness_search.common.data import Json
from harness_search.common.environment import once_withheld, variables_set
from harness_search.models.exchange import Request
from harness_search.models.failures import ServerError
from harness_search.models.wire.withheld_keys import key_arguments

_IMPORT_SETTINGS = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",  # or it downloads its prices
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",  # or it loads a .env file
}


@cache
def load_litellm() -> Any:
    """Import litellm, which takes seconds, without its downloads and its logging."""
    with variables_set({name: os.getenv(name, ours) for name, ours in _IMPORT_SETTINGS.items()}):
        import litellm
        from litellm.anthropic_beta_headers_manager import reload_beta_headers_config

        reload_beta_headers_config()  # or the first call to Claude would download them
    warnings.filterwarnings("ignore", r".*`ReadOnly` qualifier")  # pydantic, on litellm's types
    litellm.suppress_debug_info = True
    litellm.disable_hf_tokenizer_download = True
    logging.getLogger("LiteLLM").setLevel(logging.CRITICAL)  # failures become our own errors
    return litellm


def complete(request: Request, route: Json) -> tuple[Json, float | None]:
    """The completion, and its cost according to litellm. Raises ServerError."""
    content = {"messages": request.messages} | ({"tools": request.tools} if request.tools else {})
    # A copy, since litellm edits what it is given.
    arguments = json.loads(json.dumps(request.settings | content, default=str))
    try:
        response = load_litellm().completion(**with_keys({"max_retries": 0} | route | arguments))
    except Exception as error:
        raise server_error(error) from error
    body = response.model_dump(exclude_none=True, warnings=False)
    return body, response._hidden_params.get("response_cost")


def with_keys(arguments: Json) -> Json:
    """While an agent's function runs, litellm finds no key in the environment."""
    if arguments.get("api_key") or not once_withheld():
        return arguments
    provider = load_litellm().get_llm_provider(arguments["model"])[1]
    return arguments | {k: v for k, v in key_arguments(provider).items() if not arguments.get(k)}


def cost_of(model: str, completion: Json) -> float | None:
    """litellm's figure for a stream's usage, at the rates for a prompt of that length."""
    litellm = load_litellm()
    try:
        usage, tier = litellm.Usage(**completion["usage"]), completion.get("service_tier")
        return float(sum(litellm.cost_per_token(model, usage_object=usage, service_tier=tier)))
    except Exception:  # it has no narrower error for a model that it does not know
        return None


def server_error(error: Exception) -> ServerError:
    import httpx

    kinds, text = load_litellm().exceptions, str(error)
    # litellm knows each provider's wording of these two.
    if isinstance(error, kinds.ContextWindowExceededError):
        return ServerError(f"{text} (context_length_exceeded)", 400)
    if isinstance(error, kinds.ContentPolicyViolationError):
        return ServerError(f"{text} (content_filter)", 400)
    causes = list(_causes(error))
    for cause in causes:
        # litellm's own exceptions carry a made-up response; the clients' carry the real one.
        if isinstance(cause, httpx.HTTPStatusError):
            return ServerError(text, cause.response.status_code, cause.response.headers)
    if any(isinstance(cause, httpx.ConnectError | httpx.ConnectTimeout) for cause in causes):
        return ServerError(text, fault="unreachable")
    if any(isinstance(cause, httpx.TimeoutException) for cause in causes):
        return ServerError(text, fault="timeout")
    if any(isinstance(cause, httpx.TransportError | ValueError) for cause in causes):
        return ServerError(text)
    status = getattr(error, "status_code", None)
    return ServerError(text, status if isinstance(status, int) else None)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__
