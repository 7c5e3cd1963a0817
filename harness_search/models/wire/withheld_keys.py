"""Gives litellm the keys that it would have found in the environment, had we not withheld them."""

import re

from harness_search.common.data import Json
from harness_search.common.environment import once_withheld

_ARGUMENTS = {
    "azure_ai": {"api_key": "AZURE_AI_API_KEY", "azure_ad_token": "AZURE_AD_TOKEN"},
    "azure": {
        "api_key": "AZURE_(OPENAI_)?API_KEY",
        "azure_ad_token": "AZURE_(OPENAI_)?AD_TOKEN",
    },
    "bedrock": {"api_key": "AWS_BEARER_TOKEN_BEDROCK"},
    "bedrock_mantle": {"api_key": "BEDROCK_MANTLE_API_KEY|AWS_BEARER_TOKEN_BEDROCK"},
    "cohere": {"api_key": "CO(HERE)?_API_KEY"},
    "friendliai": {"api_key": "FRIENDLIAI_API_KEY|FRIENDLI_TOKEN"},
    "gemini": {"api_key": "(GOOGLE|GEMINI)_API_KEY"},
    "huggingface": {"api_key": "HF_TOKEN|HUGGINGFACE_API_KEY"},
    "meta_llama": {"api_key": "LLAMA_API_KEY"},
    "vertex_ai": {"vertex_credentials": "VERTEX(AI)?_CREDENTIALS"},
    "watsonx": {"api_key": "WATSONX_API_?KEY", "token": "WATSONX_TOKEN"},
}
"""Where the variable is not named after the provider."""


def key_arguments(provider: str) -> Json:
    keys = once_withheld()
    provider = re.sub(r"^text-completion-|_(chat|beta|text)$", "", provider)
    name = re.escape(provider.removesuffix("_ai").upper())
    usual = rf"{name}(_?AI)?_(API_?KEY|(API_)?TOKEN)"
    return {
        argument: keys[variable]
        for argument, pattern in _ARGUMENTS.get(provider, {"api_key": usual}).items()
        for variable in sorted(keys, reverse=True)
        if re.fullmatch(pattern, variable)
    }
