"""What hosted providers need in a request, beyond what litellm does for them."""

import re
from dataclasses import replace
from typing import Any

from harness_search.common.data import Json
from harness_search.models.catalog import listing
from harness_search.models.exchange import Request
from harness_search.models.model import Model

MAX_TOKENS = 4096
REASONING_MAX_TOKENS = 16_384
"""Reasoning counts against the limit, and may use up a small one before any reply."""
_CLOSED_WEIGHTS = re.compile(r"o\d|gpt-\d|claude-|gemini-")
_SCHEMAS = ("items", "additionalProperties")
_UNIONS = ("anyOf", "oneOf")
_NULL = {"type": "null"}
_SCHEMA_MAPS = ("properties", "$defs")


def default_settings(model: Model, *, is_compatible: bool) -> Json:
    """A hosted model keeps its provider's temperature, as reasoning models refuse any other."""
    if not is_compatible:
        listed = listing(model.name)
    elif not (listed := _reasoning_model_behind_gateway(model.name)):
        return {"max_tokens": MAX_TOKENS, "temperature": 0.0}
    thinking = model.settings.get("thinking")
    budget = thinking.get("budget_tokens", 0) if isinstance(thinking, dict) else 0
    room = REASONING_MAX_TOKENS if listed.get("supports_reasoning") else 0
    wanted = max(room, budget + MAX_TOKENS)
    return {"max_tokens": int(min(wanted, listed.get("max_output_tokens") or wanted))}


def _reasoning_model_behind_gateway(name: str) -> Json:
    """Its listing, or an empty one if the name may be that of a self-hosted model."""
    bare = name.rpartition("/")[2]
    if not _CLOSED_WEIGHTS.match(bare):
        return {}
    listed = listing(bare) or listing(f"anthropic/{bare}")
    return listed if listed.get("supports_reasoning") else {}


def shape(model: Model, request: Request) -> Request:
    if "gemini" in model.name:
        return replace(request, tools=[_for_gemini(tool) for tool in request.tools])
    listed = listing(model.name)  # a Claude that is not listed is a new one
    if "claude" in model.name and listed.get("supports_prompt_caching", not listed):
        points = {"cache_control_injection_points": _cache_points(request)}
        return replace(request, settings=points | request.settings)
    return request


def _cache_points(request: Request) -> list[Json]:
    """Claude caches only up to a marker: here the prompt, the examples and an agent's history."""
    roles = [message["role"] for message in request.messages]
    asked = max((at for at, role in enumerate(roles) if role == "user"), default=0)
    ends = {0 if roles[0] == "system" else -1, asked - 1, len(roles) - 1 if request.tools else -1}
    return [
        {"location": "message", "index": at}
        for at in sorted(ends - {-1})
        if request.messages[at].get("content")  # an empty block may not be marked
    ]


def _for_gemini(tool: Json) -> Json:
    function, schema = tool["function"], tool["function"].get("parameters") or {}
    return tool | {
        "function": function | {"parameters": _portable(schema, schema.get("$defs", {}))}
    }


def _portable(schema: Any, definitions: Json) -> Any:
    """Gemini has no `oneOf` or `const`, and litellm drops them with all that they say."""
    if not isinstance(schema, dict):
        return schema
    if (name := schema.get("$ref", "").removeprefix("#/$defs/")) in definitions:
        others = {key: value for key, value in definitions.items() if key != name}
        beside = {key: value for key, value in schema.items() if key != "$ref"}
        return _portable(definitions[name] | beside, others)
    portable: Json = {}
    for key, value in schema.items():
        if key in _UNIONS:
            portable["anyOf"] = _flat([_portable(part, definitions) for part in value])
        elif key in _SCHEMA_MAPS:
            portable[key] = {name: _portable(part, definitions) for name, part in value.items()}
        elif key == "const":
            portable["enum"] = [value]
        else:
            portable[key] = _portable(value, definitions) if key in _SCHEMAS else value
    return portable


def _flat(union: list[Any]) -> list[Json]:
    """With no union inside it, and with null written as Gemini's `nullable`."""
    members = [one for part in union if isinstance(part, dict) for one in part.get("anyOf", [part])]
    null = {"nullable": True} if _NULL in members else {}
    return [member | null for member in members if member != _NULL]
