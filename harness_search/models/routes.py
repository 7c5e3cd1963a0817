"""Where a model's calls go, and with which key. Nothing here opens a connection."""

import os
import re

from harness_search.core.data import Json
from harness_search.core.errors import BadInput
from harness_search.models.model import Model
from harness_search.models.quiet import litellm

COMPATIBLE = "hosted_vllm/"
"""litellm's name for any OpenAI-compatible server."""
_OTHER_KEYS = {"bedrock": "AWS_BEARER_TOKEN_BEDROCK", "azure": "AZURE_AD_TOKEN"}


def route_to(model: Model) -> Json:
    """litellm's arguments for the model."""
    prefix, _, rest = model.name.partition("/")
    key, base_url = model.api_key, model.base_url
    if prefix in ("ollama", "ollama_chat"):
        # Of a model that is not in its list, litellm asks the default address, whichever is named.
        entry = {"litellm_provider": prefix, "mode": "chat", "supports_function_calling": True}
        litellm.model_cost.setdefault(model.name, entry)
    if prefix == "hosted_vllm" and not base_url:
        base_url = os.environ.get("HOSTED_VLLM_API_BASE")
        if not base_url:  # litellm would send the calls to OpenAI
            raise BadInput(f"{model.name} has no address; add --base-url")
    if base_url is None:
        _check_provider(model)
        return {"model": model.name, "api_key": key}
    if rest and prefix in litellm.provider_list and prefix not in ("openai", "hosted_vllm"):
        return {"model": model.name, "api_base": base_url, "api_key": key}
    named_provider = bool(rest) and prefix in ("openai", "hosted_vllm")
    if named_provider:  # a provider's key goes to another address only if the name says so
        key = key or os.environ.get(f"{prefix.upper()}_API_KEY", "").strip()
    if key and not (key.isascii() and key.isprintable()):
        raise BadInput(f"the key for {model.name} holds a character that no key has; set it again")
    return {
        "model": COMPATIBLE + (rest if named_provider else model.name),
        "api_base": base_url,
        "api_key": key or "none",
    }


def _check_provider(model: Model) -> None:
    try:
        _, provider, found_key, _ = litellm.get_llm_provider(model.name)
    except Exception as error:
        raise BadInput(
            f"unknown model {model.name!r}; use a litellm name such as openai/gpt-4o-mini, "
            "local/<hub repo or .gguf>, an entry of models.toml, or add --base-url"
        ) from error
    in_settings = any(name.startswith(("aws_", "vertex_", "azure_")) for name in model.settings)
    if model.api_key or found_key or litellm.api_key or in_settings:
        return
    usual = f"{provider.upper()}_API_KEY"
    listed = litellm.validate_environment(model.name)["missing_keys"]
    missing = [name for name in listed if not re.search("_(BASE|VERSION)$", name)]
    if not os.environ.get(usual, "unset").strip():
        missing = [usual]  # litellm takes an empty variable for a key
    others = [usual, _OTHER_KEYS.get(provider, usual)]
    if missing and not any(os.environ.get(name, "").strip() for name in [*missing, *others]):
        raise BadInput(f"{model.name} needs a key; set {', '.join(missing)}")
