"""Reads a chat completion, trusting nothing about its shape."""

import json
import math
import re
from dataclasses import replace
from typing import Any

from harness_search.common.data import Json
from harness_search.models.content import image_urls
from harness_search.models.exchange import REASONING_FIELDS, Reply, Request, tool_call
from harness_search.models.failures import ServerError
from harness_search.models.usage import Usage
from harness_search.models.wire.reply_fixes import whole_characters
from harness_search.models.wire.server_hints import Repair

CHARS_PER_TOKEN = 4
USUAL_IMAGE_TOKENS = 1000
_BROKEN_OFF = re.compile("error|abort|timeout|cancel|insufficient_system_resource", re.I)
MAX_COUNT = 10**8
LEAST_LOGPROB = -100
_SIGNATURES = ("extra_content", "provider_specific_fields")  # Gemini wants them sent back


def read_completion(body: Json, request: Request) -> Reply:
    """The reply, without its cost. Raises ServerError if the body holds none."""
    match body.get("choices"):
        case [{"finish_reason": str(reason)}, *_] if _BROKEN_OFF.search(reason):
            raise ServerError("it broke off its reply")
        case [{"message": dict(sent)} as choice, *_]:
            pass
        case _:
            raise ServerError("its reply has no choices")
    repairs = [Repair.STREAM] if body.get("streamed") else []
    given = sent.get("tool_calls") or []
    fields = {
        "content": _text(sent.get("content")),
        "tool_calls": [_call(c, repairs) for c in (given if isinstance(given, list) else [given])],
        **_reasoning(sent),
    }
    message = {"role": "assistant"} | {name: value for name, value in fields.items() if value}
    usage = _usage(body.get("usage"))
    if usage is None:
        usage = estimated_usage(request, len(json.dumps(message)) // CHARS_PER_TOKEN)
        repairs.append(Repair.MISSING_USAGE)
    elif usage.output_tokens > request.settings["max_tokens"]:
        repairs.append(Repair.OVER_MAX_TOKENS)
    cut_off, is_estimated = choice.get("finish_reason") == "length", Repair.MISSING_USAGE in repairs
    logprobs = _logprobs(choice.get("logprobs"))
    reply = Reply(message, usage, cut_off, is_estimated=is_estimated, logprobs=logprobs)
    if choice.get("finish_reason") == "content_filter":
        reply = replace(
            reply, message={}, refusal="The provider's content filter stopped the reply."
        )
        repairs.append(Repair.MODERATED)
    return reply.after(*repairs)


def estimated_usage(request: Request, output_tokens: int) -> Usage:
    asked = json.dumps([request.messages, request.tools])
    images = image_urls(request.messages)
    text_tokens = (len(asked) - sum(map(len, images))) // CHARS_PER_TOKEN
    return Usage(1, text_tokens + USUAL_IMAGE_TOKENS * len(images), 0, output_tokens)


def cache_write_tokens(body: Json) -> int:
    """The input that Claude wrote to its cache, which costs extra."""
    usage = body.get("usage")
    details = usage.get("prompt_tokens_details") if isinstance(usage, dict) else None
    return (
        _count(usage, "cache_creation_input_tokens") or _count(details, "cache_write_tokens") or 0
    )


def _reasoning(sent: Json) -> Json:
    """Kept as it came, since providers check it when it is sent back."""
    extra = sent.get("provider_specific_fields")  # where litellm puts the fields it does not know
    extra = extra if isinstance(extra, dict) else {}
    signatures = extra.get("thought_signatures")
    text = _text(sent.get("reasoning_content") or sent.get("reasoning"))
    return {name: sent.get(name) or extra.get(name) for name in REASONING_FIELDS} | {
        "reasoning_content": text,
        "reasoning": _text(sent.get("reasoning")),
        "provider_specific_fields": signatures and {"thought_signatures": signatures},
    }


def _text(content: Any) -> str:
    if isinstance(content, list):  # Mistral sends parts, and its thinking as one of them
        parts = (part.get("text") if isinstance(part, dict) else part for part in content)
        content = "".join(part for part in parts if isinstance(part, str))
    if content is None or isinstance(content, str):
        return whole_characters(content or "")
    return json.dumps(content)


def _call(call: Any, repairs: list[Repair]) -> Json:
    if not isinstance(call, dict) or not isinstance(function := call.get("function"), dict):
        raise ServerError("its reply has a tool call without a function")
    arguments = function.get("arguments")
    if not isinstance(arguments, str | None):
        arguments = json.dumps(arguments)
        repairs.append(Repair.OBJECT_ARGUMENTS)
    made = tool_call(_text(call.get("id")), _text(function.get("name")), _text(arguments))
    return made | {name: call[name] for name in _SIGNATURES if call.get(name)}


def _logprobs(given: Any) -> tuple[float, ...]:
    tokens = given.get("content") if isinstance(given, dict) else None
    if not isinstance(tokens, list):
        return ()
    values = (token.get("logprob") for token in tokens if isinstance(token, dict))
    return tuple(
        float(min(max(value, LEAST_LOGPROB), 0))
        for value in values
        if isinstance(value, int | float) and value < math.inf
    )


def _usage(counted: Any) -> Usage | None:
    prompt, output = _count(counted, "prompt_tokens"), _count(counted, "completion_tokens")
    if prompt is None or output is None:
        return None
    cached = _count(counted.get("prompt_tokens_details"), "cached_tokens") or 0
    if cached > prompt:  # then they were counted apart
        prompt += cached
    # Some providers bill reasoning, and show it only in the total.
    output = max(output, (_count(counted, "total_tokens") or 0) - prompt)
    return Usage(1, prompt, cached, output) if prompt else None


def _count(counts: Any, name: str) -> int | None:
    value = counts.get(name) if isinstance(counts, dict) else None
    return int(value) if isinstance(value, int | float) and 0 <= value < MAX_COUNT else None
