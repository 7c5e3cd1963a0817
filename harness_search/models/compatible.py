"""One call to an OpenAI-compatible server.

litellm makes the request, and we take the reply off the wire: litellm would read one of any size,
and mend some faults without saying so.
"""

import json
import os
import time
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NoReturn

import httpx

from harness_search.core.data import Json
from harness_search.core.secrets import redact
from harness_search.models.exchange import Request
from harness_search.models.failures import ServerError, from_litellm
from harness_search.models.quiet import HTTPHandler, litellm

MAX_REPLY_BYTES = 4 * 2**20
CONNECT_TIMEOUT_S = 5.0
_TOOL_SETTINGS = ("tool_choice", "parallel_tool_calls")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class TooLarge(Exception):
    """The reply is past the limit of size or nesting."""


class _Prepared(BaseException):
    """Carries the request out of litellm, past its handlers for errors."""


class _Handover(HTTPHandler):
    def post(self, *_: Any, **request: Any) -> NoReturn:
        raise _Prepared(request["headers"], json.loads(request["data"]))


_handover = cache(_Handover)


def _prepare(request: Request, route: Json) -> tuple[Json, bytes]:
    """The headers and the body, by litellm's `hosted_vllm/` route."""
    settings = {name: value for name, value in request.settings.items() if name != "stream"}
    with_tools = {name: settings.pop(name) for name in _TOOL_SETTINGS if name in settings}
    headers, body = _template(json.dumps(settings | route, default=str))
    # These go as they are. litellm would copy the history at every step, and strip keys such as
    # `strict` from schemas.
    body = body | {"messages": request.messages}
    if request.tools:
        body |= with_tools | {"tools": request.tools}
    return headers, json.dumps(body).encode()


@lru_cache(maxsize=256)
def _template(arguments: str) -> tuple[Json, Json]:
    """What litellm makes of these arguments, given as JSON. They seldom change between steps."""
    given = json.loads(arguments) | {"client": _handover(), "num_retries": 0}
    try:
        litellm.completion(messages=[{"role": "user", "content": ""}], **given)
    except _Prepared as prepared:
        return prepared.args
    except Exception as error:
        raise from_litellm(error) from error
    raise ServerError("litellm answered without asking it; remove that setting", 400)


def complete(request: Request, route: Json) -> Json:
    """`route` has `model`, `api_base`, `api_key` and `timeout`. Raises ServerError or TooLarge."""
    try:
        response, data = _post(route, *_prepare(request, route))
    except httpx.HTTPError as error:
        raise ServerError(str(error) or type(error).__name__) from error
    text = data.decode(errors="replace")
    if not response.is_success:
        raise ServerError(text, response.status_code, response.headers)
    if text.lstrip()[:14].lower().startswith(("<!doctype html", "<html")):
        raise ServerError("it sent a web page")
    return _parse(redact(text, [route["api_key"]]))


def _post(route: Json, headers: Json, body: bytes) -> tuple[httpx.Response, bytearray]:
    url, idle = _address(route["api_base"])
    try:
        client = idle.pop()
    except IndexError:
        client = httpx.Client(verify=_certificates(), trust_env=url.host not in _LOOPBACK)
    timeout_s, data = route["timeout"], bytearray()
    timeout = httpx.Timeout(timeout_s, connect=min(timeout_s, CONNECT_TIMEOUT_S))
    deadline = time.monotonic() + timeout_s
    try:
        with client.stream("POST", url, content=body, headers=headers, timeout=timeout) as response:
            for chunk in response.iter_bytes():
                data += chunk
                if len(data) > MAX_REPLY_BYTES:
                    if response.is_success:
                        raise TooLarge
                    break
                if time.monotonic() > deadline:  # httpx times each read, not their sum
                    raise httpx.ReadTimeout("the reply never ends")
            return response, data
    finally:
        idle.append(client)


@cache
def _address(base_url: str) -> tuple[httpx.URL, list[httpx.Client]]:
    """A client for each call in flight: a shared pool looks at every connection on each call."""
    url = httpx.URL(base_url)
    path = url.path.rstrip("/").removesuffix("/chat/completions")
    return url.copy_with(path=f"{path}/chat/completions"), []


_certificates = cache(httpx.create_ssl_context)
if hasattr(os, "register_at_fork"):  # children that shared a socket would get each other's replies
    os.register_at_fork(after_in_child=_address.cache_clear)


def _parse(text: str) -> Json:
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
    message: dict[str, Any] = {"tool_calls": []}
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
