"""What hosted providers need in a request, beyond what litellm does for them."""

from dataclasses import replace
from typing import Any

from harness_search.core.data import Json
from harness_search.models.exchange import Request
from harness_search.models.model import Model
from harness_search.models.quiet import litellm

REASONING_MAX_TOKENS = 16_384
"""Reasoning counts against the limit, and may use up a small one before any reply."""
_SCHEMAS = ("items", "additionalProperties")
_UNIONS = ("anyOf", "oneOf")
_NULL = {"type": "null"}
_SCHEMA_MAPS = ("properties", "$defs")


def default_max_tokens(model: Model, usual: int) -> int:
    listed = _listing(model)
    thinking = model.settings.get("thinking")
    budget = thinking.get("budget_tokens", 0) if isinstance(thinking, dict) else 0
    wanted = max(REASONING_MAX_TOKENS if listed.get("supports_reasoning") else 0, budget + usual)
    return int(min(wanted, listed.get("max_output_tokens") or wanted))


def shape(model: Model, request: Request) -> Request:
    if "gemini" in model.name:
        return replace(request, tools=[_for_gemini(tool) for tool in request.tools])
    # A price of the user's own has no rate for writing to the cache, which costs extra.
    may_cache = "claude" in model.name and model.price is None
    if may_cache and _listing(model).get("supports_prompt_caching"):
        return _with_cache_markers(request)
    return request


def _listing(model: Model) -> Json:
    listed = litellm.model_cost
    return dict(listed.get(model.name) or listed.get(model.name.partition("/")[2]) or {})


def _with_cache_markers(request: Request) -> Request:
    """Claude caches only up to a marker: here the prompt, the examples and an agent's history."""
    messages = list(request.messages)
    roles = [message["role"] for message in messages]
    asked = max((at for at, role in enumerate(roles) if role == "user"), default=0)
    ends = {0 if roles[0] == "system" else -1, asked - 1, len(roles) - 1 if request.tools else -1}
    for at in ends - {-1}:
        if messages[at].get("content"):  # an empty block may not be marked
            messages[at] = messages[at] | {"cache_control": {"type": "ephemeral"}}
    return replace(request, messages=messages)


def _for_gemini(tool: Json) -> Json:
    function, schema = tool["function"], tool["function"]["parameters"]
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
