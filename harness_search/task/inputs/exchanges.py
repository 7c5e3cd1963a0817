"""One request to a model and its response, as a log."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from harness_search.common.data import Json
from harness_search.task.inputs.calls import first_of
from harness_search.task.inputs.dialects import is_item, is_providers_item, role_of
from harness_search.task.inputs.messages import SYSTEM_COLUMNS, messages_in
from harness_search.task.inputs.record import Record


def decoded(value: Any) -> Any:
    """Exports hold JSON as text, sometimes twice over."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{", '"')):
        with suppress(ValueError, RecursionError):
            return decoded(json.loads(value))
    return value


def replies_in(response: Any) -> list[Any] | None:
    """The messages of a provider's response. None if it has no such form."""
    match response:
        case {"choices": [{"message": message}, *_]} | {"candidates": [{"content": message}, *_]}:
            return [message]
        case {"output": {"message": message}}:
            return [message]
        case {"output": [*items]} | [*items] if items and all(map(_is_reply, items)):
            return items
        case [{"type": "text" | "tool_use" | "thinking"}, *_]:  # Anthropic's content alone
            return [{"role": "assistant", "content": response}]
    return [response] if _is_reply(response) else None


def _is_reply(value: object) -> bool:
    if not isinstance(value, Mapping) or value.get("type") == "tool_use":
        return False
    return role_of(value) == "assistant" or is_item(value) or is_providers_item(value)


def is_cut_off(response: Any) -> bool:
    """Whether a provider's response, or a message, says that it ended at a token limit."""
    match response:
        case {"choices": [first, *_]} | {"candidates": [first, *_]} | [*_, first]:
            return is_cut_off(first)
        case {"status": "incomplete"}:
            return True
        case {}:
            keys = ("finish_reason", "finishReason", "stop_reason", "stopReason")
            return str(first_of(response, keys)).lower() in ("length", "max_tokens")
    return False


def exchange_log(
    where: str, request: Any, replies: list[Any] | None, columns: Json, response: Any
) -> Record:
    """`request` is a body, its messages, or the user's text. `replies` are those of `response`."""
    body = request if isinstance(request, Mapping) and not role_of(request) else {"input": request}
    sent = first_of(body, ("messages", "input", "contents"))
    sent = [{"role": "user", "content": sent}] if isinstance(sent, str) and sent else sent
    sent = [sent] if isinstance(sent, Mapping) else sent
    if not replies or not messages_in(sent):
        return Record(where, None, dropped="requests without messages, or without a reply")
    if body.get("previous_response_id"):
        return Record(where, None, dropped="requests whose history is in `previous_response_id`")
    named = {key: body[key] for key in ("tools", "functions", *SYSTEM_COLUMNS) if body.get(key)}
    # Langfuse's handler for LangChain lists the tools among the messages.
    if tools := [message["content"] for message in sent if _is_definition(message)]:
        sent, named["tools"] = [message for message in sent if not _is_definition(message)], tools
    log = columns | named | {"messages": [*sent, *replies]}
    return Record(where, log, requests=1, cut_off=is_cut_off(response))


def _is_definition(message: object) -> bool:
    match message:
        case {"tool_call_id": _}:
            return False
        case {"role": "tool", "content": {"function": {"name": _}} | {"input_schema": _}}:
            return True
    return False
