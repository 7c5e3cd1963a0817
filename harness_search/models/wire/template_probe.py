"""Finds what a chat template drops, by having its server render conversations full of markers.

Rendering generates nothing, so it is free. llama.cpp and vLLM offer it.
"""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from harness_search.common.data import Json
from harness_search.models.exchange import tool_call
from harness_search.models.failures import ServerError
from harness_search.models.model import Model
from harness_search.models.wire.compatible import address, headers_for
from harness_search.models.wire.connections import fetch

type Render = Callable[[Json], str | None]
"""The prompt for these `messages` and `tools`, or None if the server will not say."""

TIMEOUT_S = 10.0
_BUSY = (429, 502, 503, 504)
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
    """A conversation that the template refuses is left to `request_fixes.py`."""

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

    def __init__(self, route: Json, model: Model) -> None:
        self._base, self._timeout_s = route["api_base"], min(TIMEOUT_S, model.timeout_s)
        self._headers = headers_for(model.settings, route["api_key"])
        given = model.settings | model.settings.get("extra_body", {})
        options = {k: given[k] for k in ("chat_template", "chat_template_kwargs") if k in given}
        self._body = {"model": route["model"]} | options

    def detect(self) -> Render | None:
        """Only a server whose list of models says what it is gets a request to render."""
        match self._ask(address(self._base, "/models")):
            case {"data": [{"owned_by": "llamacpp"}, *_]}:
                return self.llama_cpp
            case {"data": [{"owned_by": "vllm"}, *_]}:
                return self.vllm
        return None

    def llama_cpp(self, chat: Json) -> str | None:
        match self._ask(address(self._base, "/apply-template", beside_v1=True), chat):
            case {"prompt": str(prompt)}:
                return prompt
        return None

    def vllm(self, chat: Json) -> str | None:
        chat = chat | {"return_token_strs": True}
        match self._ask(address(self._base, "/tokenize", beside_v1=True), chat):
            case {"token_strs": list(pieces)}:
                return "".join(map(str, pieces))
        return None

    def _ask(self, url: str, chat: Json | None = None) -> Any:
        body = None if chat is None else json.dumps(self._body | chat, default=str).encode()
        try:
            return json.loads(fetch(url, self._headers, body, self._timeout_s))
        except ServerError as error:
            if error.status is None or error.status in _BUSY:
                raise
            return None
        except (ValueError, RecursionError):
            return None
