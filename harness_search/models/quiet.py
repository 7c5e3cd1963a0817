"""litellm, without what its import and the SDK's do by default. Import it from here."""

import logging
import os
import warnings

os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # else it downloads its prices
os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
os.environ.setdefault("LITELLM_MODE", "PRODUCTION")  # else it loads a .env file
os.environ.setdefault("OPENHANDS_SUPPRESS_BANNER", "1")
os.environ.setdefault("LOG_AUTO_CONFIG", "false")  # else the SDK takes over the root logger

# With these, the SDK would send each conversation to a tracing service, or wait for input.
# The runtime puts them back for the user's own code, once the SDK is loaded and deaf to them.
hidden_variables = {
    name: os.environ.pop(name)
    for name in (
        "LMNR_PROJECT_API_KEY",
        "OTEL_ENDPOINT",
        "OTEL_EXPORTER_OTLP_ENDPOINT",
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
        "DEBUG_LLM",
    )
    if name in os.environ
}

import litellm  # noqa: E402
from litellm.llms.custom_httpx.http_handler import HTTPHandler  # noqa: E402

warnings.filterwarnings("ignore", r".*`ReadOnly` qualifier")  # pydantic, on litellm's types
litellm.suppress_debug_info = True
litellm.disable_hf_tokenizer_download = True
for name in ("LiteLLM", "openhands"):  # failures reach users as our own errors
    logging.getLogger(name).setLevel(logging.CRITICAL)

__all__ = ["HTTPHandler", "hidden_variables", "litellm"]
