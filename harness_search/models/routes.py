"""Where a model's calls go, and with which key. Nothing here opens a connection."""

import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from harness_search.common.data import Json
from harness_search.common.environment import own_environment
from harness_search.common.errors import BadInput
from harness_search.models.model import Model
from harness_search.models.wire.hosted import load_litellm
from harness_search.models.wire.withheld_keys import key_arguments

_SERVER_KINDS = {"openai", "hosted_vllm", "lm_studio", "llamafile", "litellm_proxy", "openai_like"}
"""Prefixes that stand for an OpenAI-compatible server, and are no part of the model's name."""
_OWN_PROTOCOLS = {
    *("anthropic", "gemini", "openrouter", "azure", "azure_ai", "bedrock", "vertex_ai"),
    *("sagemaker", "sagemaker_chat", "watsonx", "databricks", "huggingface", "triton"),
}
"""Prefixes that choose a provider's protocol at any address. Others, such as `deepseek/` and
`meta/`, also begin the names that servers give their models."""
_OTHER_KEYS = {"bedrock": "AWS_BEARER_TOKEN_BEDROCK", "azure": "AZURE_AD_TOKEN"}


@dataclass(frozen=True)
class Route:
    arguments: Json
    """`model`, `api_key` and perhaps `api_base`."""
    is_compatible: bool
    """It is an OpenAI-compatible server. Otherwise the arguments are for litellm."""


def route_to(model: Model) -> Route:
    prefix, _, rest = model.name.partition("/")
    prefix, base_url = prefix if rest else "", model.base_url
    if prefix in ("ollama", "ollama_chat"):
        return _to_ollama(model, rest)
    if prefix == "hosted_vllm" and not base_url:
        base_url = os.environ.get("HOSTED_VLLM_API_BASE")
        if not base_url:
            raise BadInput(f"{model.name} has no address; add --base-url")
    if base_url is None:
        _check_provider(model)
        return Route({"model": model.name, "api_key": model.api_key}, is_compatible=False)
    if prefix in _SERVER_KINDS:  # a provider's key goes to another address only if the name says so
        key = model.api_key or own_environment().get(f"{prefix.upper()}_API_KEY", "").strip()
        return _to_server(rest, base_url, key)
    host = urlsplit(base_url).hostname or ""
    if prefix in _OWN_PROTOCOLS or host.startswith(f"api.{prefix.removesuffix('_ai')}."):
        arguments = {"model": model.name, "api_base": base_url, "api_key": model.api_key}
        return Route(arguments, is_compatible=False)
    return _to_server(model.name, base_url, model.api_key)


def _to_server(name: str, base_url: str, key: str | None) -> Route:
    if key and not (key.isascii() and key.isprintable()):
        raise BadInput(f"the key for {name} holds a character that no key has; set it again")
    arguments = {"model": name, "api_base": base_url, "api_key": key or "none"}
    return Route(arguments, is_compatible=True)


def _to_ollama(model: Model, name: str) -> Route:
    """By one of its two chat APIs. litellm's `ollama/` route would put the tools in the prompt."""
    base_url = model.base_url or os.environ.get("OLLAMA_API_BASE")
    if base_url and urlsplit(base_url).path.rstrip("/").endswith("/v1"):
        return _to_server(name, base_url, model.api_key or own_environment().get("OLLAMA_API_KEY"))
    # Of a model that is not in its list, litellm asks the default address, whichever is named.
    entry = {"litellm_provider": "ollama_chat", "mode": "chat", "supports_function_calling": True}
    load_litellm().model_cost.setdefault(f"ollama_chat/{name}", entry)
    arguments = {"model": f"ollama_chat/{name}", "api_base": base_url, "api_key": model.api_key}
    return Route(arguments, is_compatible=False)


def _check_provider(model: Model) -> None:
    litellm = load_litellm()
    try:
        _, provider, found_key, _ = litellm.get_llm_provider(model.name)
    except Exception as error:
        raise BadInput(
            f"unknown model {model.name!r}; use a litellm name such as openai/gpt-4o-mini, "
            "local/<hub repo or .gguf>, an entry of models.toml, or add --base-url"
        ) from error
    in_settings = any(name.startswith(("aws_", "vertex_", "azure_")) for name in model.settings)
    if model.api_key or found_key or litellm.api_key or in_settings or key_arguments(provider):
        return
    usual = f"{provider.upper()}_API_KEY"
    listed = litellm.validate_environment(model.name)["missing_keys"]
    missing = [name for name in listed if not re.search("_(BASE|VERSION)$", name)]
    if not os.environ.get(usual, "unset").strip():
        missing = [usual]  # litellm takes an empty variable for a key
    others = [usual, _OTHER_KEYS.get(provider, usual)]
    if missing and not any(os.environ.get(name, "").strip() for name in [*missing, *others]):
        raise BadInput(f"{model.name} needs a key; set {', '.join(missing)}")
