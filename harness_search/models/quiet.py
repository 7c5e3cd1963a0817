"""litellm, without what its import and the SDK's do by default. Import it from here."""

import inspect
import logging
import os
import warnings
from datetime import datetime
from typing import Any

os.environ.setdefault("LITELLM_LOCAL_MODEL_COST_MAP", "True")  # else it downloads its prices
os.environ.setdefault("LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS", "True")
os.environ.setdefault("LITELLM_MODE", "PRODUCTION")  # else it loads a .env file
os.environ.setdefault("OPENHANDS_SUPPRESS_BANNER", "1")
os.environ.setdefault("LOG_AUTO_CONFIG", "false")  # else the SDK takes over the root logger

import litellm
from litellm.litellm_core_utils.rules import Rules
from litellm.llms.custom_httpx.http_handler import HTTPHandler
from litellm.utils import function_setup

warnings.filterwarnings("ignore", r".*`ReadOnly` qualifier")  # pydantic, on litellm's types
litellm.suppress_debug_info = True
litellm.disable_hf_tokenizer_download = True
for name in ("LiteLLM", "openhands"):  # failures reach users as our own errors
    logging.getLogger(name).setLevel(logging.CRITICAL)

__all__ = ["HTTPHandler", "bare_completion", "litellm"]

_undecorated = inspect.unwrap(litellm.completion)


def bare_completion(**arguments: Any) -> Any:
    """`litellm.completion` without its pricing, cache and logging thread, at half the CPU."""
    log, arguments = function_setup(
        "completion", Rules(), datetime.now(), is_async_call=False, litellm_call_id="", **arguments
    )
    return _undecorated(**arguments, litellm_logging_obj=log)
