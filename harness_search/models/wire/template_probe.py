"""Finds what a chat template drops, by having its server render conversations full of markers.

Rendering generates nothing, so it is free. llama.cpp and vLLM offer it.
"""

import ssl
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import httpx

from harness_search.common.data import Json
from harness_search.models.exchange import tool_call
from harness_search.models.failures import ServerError

type Render = Callable[[Json], str | None]
"""The prompt for these `messages` and `tools`, or None if the server will not say."""

TIMEOUT = httpx.Timeout(10.0, connect=5.0)
_BUSY = (429, 502, 503, 504)
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_PARAMETERS = {"type": "object", "properties": {"key": {"type": "string"}}, "required": ["key"]}
_TOOL = {"name": "look_up", "description": "marktool", "parameters": _PARAMETERS}


@dataclass(frozen=True)
class Drops:
    system: bool = False
    tools: bool = False
    calls: bool = False
    """Earlier calls, or their results."""
    parallel_calls: bool = False


def find_drops(render: Render, *, refusal_drops_tools: bool = False) -> Drops:
    """A conversation that the template refuses is no silent loss: `quirks.py` mends those."""

    def prompt(*turns: Json) -> str | None:
        tools = [{"type": "function", "function": _TOOL}]
        return render({"messages": [*opening, *turns], "tools": tools})

    def lacks(text: str | None, *markers: str) -> bool:
        return text is not None and not all(marker in text for marker in markers)

    user = {"role": "user", "content": "Go on."}
    opening = [{"role": "system", "content": "marksystem"}, user]
    plain, offered = render({"messages": opening}), prompt()
    tools = refusal_drops_tools if offered is None else lacks(offered, "marktool")
    system = lacks(plain, "marksystem") or lacks(offered, "marksystem")
    if tools:
        return Drops(system, tools=True, calls=True)
    answer = {"role": "assistant", "content": "Done."}
    in_turn, together = prompt(*_step("a"), answer, user, *_step("b")), prompt(*_step("a", "b"))
    markers = "markcalla", "markresulta", "markcallb", "markresultb"
    return Drops(system, calls=lacks(in_turn, *markers), parallel_calls=lacks(together, *markers))


def _step(*names: str) -> list[Json]:
    """Calls and their results. Mistral's templates want ids of nine characters."""
    calls = [tool_call(name * 9, "look_up", f'{{"key": "markcall{name}"}}') for name in names]
    results = [
        {"role": "tool", "tool_call_id": name * 9, "content": f"markresult{name}"} for name in names
    ]
    return [{"role": "assistant", "content": "", "tool_calls": calls}, *results]


class Renderer:
    """A server's routes beside its chat. Raises ServerError if the server is down or busy."""

    def __init__(self, route: Json, settings: Json) -> None:
        self._url = httpx.URL(route["api_base"])
        self._base = self._url.path.rstrip("/").removesuffix("/chat/completions")
        own = settings.get("headers", {}) | settings.get("extra_headers", {})
        self._headers = {"authorization": f"Bearer {route['api_key']}"}
        self._headers |= {name.lower(): str(value) for name, value in own.items()}
        given = settings | settings.get("extra_body", {})
        options = {k: given[k] for k in ("chat_template", "chat_template_kwargs") if k in given}
        self._body = {"model": route["model"]} | options

    def detect(self) -> Render | None:
        """Only a server whose list of models says what it is gets a request to render."""
        match self._ask(f"{self._base}/models"):
            case {"data": [{"owned_by": "llamacpp"}, *_]}:
                return self.llama_cpp
            case {"data": [{"owned_by": "vllm"}, *_]}:
                return self.vllm
        return None

    def llama_cpp(self, chat: Json) -> str | None:
        match self._ask(f"{self._base.removesuffix('/v1')}/apply-template", chat):
            case {"prompt": str(prompt)}:
                return prompt
        return None

    def vllm(self, chat: Json) -> str | None:
        chat = chat | {"return_token_strs": True}
        match self._ask(f"{self._base.removesuffix('/v1')}/tokenize", chat):
            case {"token_strs": list(pieces)}:
                return "".join(map(str, pieces))
        return None

    def _ask(self, path: str, body: Json | None = None) -> Any:
        try:
            response = httpx.request(
                "GET" if body is None else "POST",
                self._url.copy_with(path=path),
                json=body and self._body | body,
                headers=self._headers,
                timeout=TIMEOUT,
                # Loading the certificates is slow, and an empty context trusts nobody.
                verify=self._url.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
                trust_env=self._url.host not in _LOOPBACK,
            )
        except httpx.HTTPError as error:
            if body is None and not isinstance(error, httpx.ConnectError | httpx.ConnectTimeout):
                return None  # it may serve nothing but chat
            raise ServerError(str(error) or type(error).__name__) from error
        if response.status_code in _BUSY:
            raise ServerError(response.text, response.status_code, response.headers)
        with suppress(ValueError, RecursionError):
            return response.json()
        return None
