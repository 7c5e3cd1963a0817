"""Gives litellm the keys that it would have found in the environment, had we not withheld them."""

import re

from harness_search.common.data import Json
from harness_search.common.environment import once_withheld

_ARGUMENTS = {
    "azure": {
        "api_key": "AZURE_(OPENAI_)?API_KEY",
        "azure_ad_token": "AZURE_(OPENAI_)?AD_TOKEN",
    },
    "bedrock": {"api_key": "AWS_BEARER_TOKEN_BEDROCK"},
    "cohere": {"api_key": "CO(HERE)?_API_KEY"},
    "gemini": {"api_key": "(GOOGLE|GEMINI)_API_KEY"},
    "huggingface": {"api_key": "HF_TOKEN|HUGGINGFACE_API_KEY"},
    "vertex_ai": {"vertex_credentials": "VERTEXAI_CREDENTIALS"},
}
"""Where the variable is not named after the provider."""


def key_arguments(provider: str) -> Json:
    keys = once_withheld()
    provider = provider.removesuffix("_chat").removesuffix("_beta")
    name = re.escape(provider.removesuffix("_ai").upper())
    usual = (
        "AZURE_AI_API_KEY" if provider == "azure_ai" else rf"{name}(_?AI)?_(API_?KEY|(API_)?TOKEN)"
    )
    return {
        argument: keys[variable]
        for argument, pattern in _ARGUMENTS.get(provider, {"api_key": usual}).items()
        for variable in sorted(keys, reverse=True)
        if re.fullmatch(pattern, variable)
    }
