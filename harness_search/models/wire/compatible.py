"""One call to an OpenAI-compatible server."""

import json
from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import urlsplit

from harness_search.common.data import Json
from harness_search.common.secrets import redact
from harness_search.models.exchange import TOOL_SETTINGS, Request
from harness_search.models.failures import ServerError
from harness_search.models.wire.connections import MAX_REPLY_BYTES, fetch

_NOT_FOR_THE_BODY = {
    *("stream", "stream_options", "extra_body", "extra_headers", "headers", "thinking"),
    # litellm's options for itself, which a model's settings may hold
    *("timeout", "request_timeout", "num_retries", "max_retries", "api_version", "organization"),
    *("drop_params", "additional_drop_params", "allowed_openai_params", "custom_llm_provider"),
    *("metadata", "tags", "user", "caching", "cache", "base_model", "model_info", "rpm", "tpm"),
    *("input_cost_per_token", "output_cost_per_token", "ssl_verify"),
}
_EFFORTS = {4096: "high", 2048: "medium", 1024: "low", 0: "minimal"}
"""litellm's `reasoning_effort` for a `thinking` budget of at least so many tokens."""


class TooLarge(Exception):
    """The reply is past the limit of size or nesting."""


def body_fields(settings: Json, *, has_tools: bool = False) -> Json:
    left_out = _NOT_FOR_THE_BODY.union(
        settings.get("additional_drop_params", ()), () if has_tools else TOOL_SETTINGS
    )
    return {k: v for k, v in settings.items() if k not in left_out and v is not None}


def body_for(request: Request, model: str) -> bytes:
    settings = request.settings
    fields = body_fields(settings, has_tools=bool(request.tools))
    thinking = settings.get("thinking")
    if isinstance(thinking, dict) and thinking.get("type") == "enabled":
        budget = thinking.get("budget_tokens", 0)
        fields.setdefault("reasoning_effort", _EFFORTS[max(n for n in _EFFORTS if n <= budget)])
    head = json.dumps({"model": model} | fields | settings.get("extra_body", {}), default=str)
    messages, tools = request.as_json
    tail = f', "tools": {tools}' if request.tools else ""
    return f'{head[:-1]}, "messages": {messages}{tail}}}'.encode()


def headers_for(settings: Json, key: str) -> dict[str, str]:
    own = settings.get("headers", {}) | settings.get("extra_headers", {})
    usual = {
        "authorization": f"Bearer {key}",
        "content-type": "application/json",
        "user-agent": "harness-search",
    }
    return usual | {name.lower(): str(value) for name, value in own.items()}


def complete(request: Request, route: Json) -> Json:
    """`route` has `model`, `api_base`, `api_key` and `timeout`. Raises ServerError or TooLarge."""
    headers = headers_for(request.settings, route["api_key"])
    url, body = address(route["api_base"], "/chat/completions"), body_for(request, route["model"])
    data = fetch(url, headers, body, route["timeout"])
    if len(data) > MAX_REPLY_BYTES:
        raise TooLarge
    text = data.decode(errors="replace")
    if text.lstrip()[:14].lower().startswith(("<!doctype html", "<html")):
        raise ServerError("it sent a web page")
    return parse_reply(redact(text, [route["api_key"]]))


@cache
def address(base_url: str, route: str, *, beside_v1: bool = False) -> str:
    url = urlsplit(base_url)
    path = url.path.rstrip("/").removesuffix("/chat/completions")
    return url._replace(path=(path.removesuffix("/v1") if beside_v1 else path) + route).geturl()


def parse_reply(text: str) -> Json:
    try:
        is_stream = text.lstrip().startswith(("data:", "event:", ":"))
        body = _join_stream(text) if is_stream else json.loads(text, strict=False)
        if (fault := body.get("error")) and not body.get("choices"):  # under status 200
            status = None
            with suppress(TypeError, KeyError, ValueError, OverflowError):
                status = int(fault["code"])
            raise ServerError(json.dumps(fault), status)
    except RecursionError:
        raise TooLarge from None
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        raise ServerError(f"its reply is broken: {error}") from error
    return dict(body)


def _join_stream(text: str) -> Json:
    """Some proxies stream even when they are not asked to."""
    lines = (line[5:].strip() for line in text.split("\n") if line.startswith("data:"))
    message: dict[str, Any] = {"tool_calls": [], "reasoning_details": []}
    reason, usage = "stop" if text.rstrip().endswith("[DONE]") else None, None
    open_calls: dict[object, Json] = {}
    for chunk in (json.loads(line) for line in lines if line != "[DONE]"):
        if chunk.get("error"):
            return {"error": chunk["error"]}
        usage = chunk.get("usage") or usage
        for choice in chunk.get("choices") or ():
            reason, delta = choice.get("finish_reason") or reason, choice.get("delta") or {}
            for field in ("content", "reasoning_content", "reasoning"):
                message[field] = message.get(field, "") + (delta.get(field) or "")
            for detail in delta.get("reasoning_details") or ():
                _add_detail(message["reasoning_details"], detail)
            for part in delta.get("tool_calls") or ():
                call, function = open_calls.get(part.get("index")), part.get("function") or {}
                # A new id is a new call, even under an old index.
                if call is None or (part.get("id") or call["id"]) != call["id"]:
                    call = {"id": part.get("id"), "function": {"name": "", "arguments": ""}}
                    open_calls[part.get("index")] = call
                    message["tool_calls"].append(call)
                call["function"]["name"] = function.get("name") or call["function"]["name"]
                call["function"]["arguments"] += function.get("arguments") or ""
    if reason is None:
        raise ValueError("the stream broke off")
    choices = [{"message": message, "finish_reason": reason}]
    return {"choices": choices, "usage": usage, "streamed": True}


def _add_detail(details: list[Json], part: Json) -> None:
    """OpenRouter streams one block of reasoning in parts, the last with its signature."""
    field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(part.get("type", ""))
    if field and details and all(details[-1].get(k) == part.get(k) for k in ("type", "index")):
        joined = (details[-1].get(field) or "") + (part.get(field) or "")
        details[-1] |= {name: value for name, value in part.items() if value} | {field: joined}
    else:
        details.append(part)
