"""Takes a step for an agent that is not ours, from the request that it sent."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import takewhile

from harness_search.agents.client_apis.protocol import ClientRequest
from harness_search.common.data import Json
from harness_search.common.errors import BadInput, one_line
from harness_search.common.tool_names import FINISH
from harness_search.harness.searched_for import FILE
from harness_search.harness.step.conversation import Client
from harness_search.harness.step.harnessed_model import HarnessedModel, Step
from harness_search.harness.step.messages import SYSTEM_ROLES, media_of, text_of
from harness_search.tools.toolset import ToolSpec

_FAILED = re.compile(r"error\b|an error occurred\b|\{\s*\"error\"\s*:\s*(\"[^\"]|\{|true)", re.I)
"""How agents begin the result of a call that failed. Chat messages have no flag for that."""


def step_for(model: HarnessedModel, request: ClientRequest) -> Step | None:
    """None if the harness was not made for this request, which is then to be sent unchanged."""
    if why_unsuited(model, request):
        return None
    tools, prompts, record = specs_of(request), _prompts(request.messages), model.searched_for
    settings = {name: value for name, value in request.settings.items() if value is not None}
    if "max_completion_tokens" in settings:
        settings["max_tokens"] = settings.pop("max_completion_tokens")
    client = Client(prompts, record.replaced(prompts) if record else (), settings)
    return _step(model, request.messages, tools, client)


def why_unsuited(model: HarnessedModel, request: ClientRequest) -> str | None:
    if not request.messages:
        return "it has no messages"
    if not all("function" in tool for tool in request.tools):
        return "it offers a tool that is not a function"
    tools, record = specs_of(request), model.searched_for
    if record and not record.suits(_prompts(request.messages), tools):
        return _difference(set(tools) - {FINISH}, set(record.tools or ()) - {FINISH})
    try:
        model.harness.check_tools(tools)
    except BadInput as error:
        return f"its tools do not fit the harness ({error})"
    return None


def _difference(offered: set[str], searched: set[str]) -> str:
    if others := offered - searched:
        names = one_line(", ".join(sorted(others)), 200)
        return f"it offers tools that the harness was not searched with ({names})"
    if searched and not offered:
        return "it offers no tools, and the harness was searched with some"
    return f"its system prompt is unlike those of the search, which are in the harness's {FILE}"


def logged_step(
    model: HarnessedModel, messages: Sequence[Json], tools: Mapping[str, ToolSpec]
) -> Step:
    """The step that `step_for` would take, where the harness is searched for these messages."""
    prompts, record = _prompts(messages), model.searched_for
    client = Client(prompts, record.replaced(prompts) if record else ())
    return _step(model, messages, tools, client)


def specs_of(request: ClientRequest) -> dict[str, ToolSpec]:
    specs = (_spec(tool["function"]) for tool in request.tools if "function" in tool)
    return {spec.name: spec for spec in specs}


def _step(
    model: HarnessedModel, messages: Sequence[Json], tools: Mapping[str, ToolSpec], client: Client
) -> Step:
    return model.step(list(map(_plain, messages[len(client.prompts) :])), tools, client)


def _prompts(messages: Sequence[Json]) -> tuple[str, ...]:
    return tuple(map(text_of, takewhile(lambda one: one["role"] in SYSTEM_ROLES, messages)))


def _plain(message: Json) -> Json:
    """The same for every way of writing it, and with what a result's text tells of it."""
    text = text_of(message)
    if not isinstance(message.get("content"), str) and not media_of(message):
        message = message | {"content": text}
    if message["role"] == "tool":
        return {"is_error": bool(_FAILED.match(text)), "is_json": _is_data(text)} | message
    return message


def _is_data(text: str) -> bool:
    if text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(text) is not None
    return False


def _spec(function: Json) -> ToolSpec:
    parameters = function.get("parameters") or {"type": "object", "properties": {}}
    description, strict = function.get("description") or "", function.get("strict") is True
    return ToolSpec(function["name"], description, parameters, strict=strict)
