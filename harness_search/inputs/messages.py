"""OpenAI-style message lists."""

import json
from collections.abc import Mapping
from typing import Any

from harness_search.core.data import Json, as_text
from harness_search.core.errors import BadInput, one_line
from harness_search.core.harness import FINISH, Example, ExampleCall

_UNSPOKEN_PARTS = ("thinking", "redacted_thinking", "reasoning")


def is_conversation(value: object) -> bool:
    if not isinstance(value, list | tuple) or not value or not isinstance(value[0], Mapping):
        return False
    return "role" in value[0] and "content" in value[0] and "input" not in value[0]


def messages_in(value: object) -> Any:
    """The message list of a log, bare or under `messages`; None if the value is no log."""
    messages = value.get("messages") if isinstance(value, Mapping) else value
    return messages if is_conversation(messages) else None


def first_turn(messages: list[Any], where: str) -> Example:
    """The first request, with the calls and the answer that it led to.

    A rollout is given one request, so it cannot be held to what the user said later.
    """
    turn = _Turn()
    for number, message in enumerate(messages, 1):
        try:
            if not isinstance(message, Mapping):
                raise ValueError("not an object with a `role`")
            if message.get("role") == "user" and turn.replied:
                break
            turn.add(message)
        except ValueError as error:
            raise BadInput(f"{where}, message {number}: {error}; mend or drop this log") from error
    if not turn.request:
        raise BadInput(f"{where}: no user message has any text; mend or drop this log")
    calls = tuple(ExampleCall(**call) for call in turn.calls)
    return Example(input="\n\n".join(turn.request), calls=calls, answer=turn.answer)


class _Turn:
    def __init__(self) -> None:
        self.request: list[str] = []
        self.calls: list[Json] = []
        self.answer: str | None = None
        self.replied = False
        self._waiting: list[tuple[object, Json]] = []

    def add(self, message: Mapping[str, Any]) -> None:
        role, content = message.get("role"), message.get("content")
        if role == "user":
            self.request += filter(None, [_text(content)])
        elif role == "assistant":
            if self.request:  # else a greeting
                self._reply(message)
        elif role in ("tool", "function"):
            result = _text(content) if _is_parts(content) else as_text(content or "")
            self._result(message.get("tool_call_id"), result)
        elif role not in ("system", "developer"):
            raise ValueError(f"the role {one_line(role, 40)!r} is not user, assistant or tool")

    def _reply(self, message: Mapping[str, Any]) -> None:
        legacy = message.get("function_call")
        calls = message.get("tool_calls") or ([legacy] if legacy else [])
        if not isinstance(calls, list | tuple):
            raise ValueError("`tool_calls` is not a list")
        text = _text(message.get("content") or message.get("refusal"))
        self.replied, self._waiting = True, []
        self.answer = None if calls else text or self.answer  # text beside a call is narration
        for entry in calls:
            name, arguments = parse_call(entry)
            call = {"name": name, "arguments": arguments}
            self._waiting.append((entry.get("id"), call))
            if name == FINISH:
                self.answer = as_text(arguments.get("message", text))
            else:
                self.calls.append(call)

    def _result(self, call_id: object, result: str) -> None:
        for index, (waiting_id, call) in enumerate(self._waiting):
            if call_id is None or waiting_id in (None, call_id):
                call["result"] = result
                del self._waiting[index]
                return
        if self.request:
            raise ValueError(f"the result for {one_line(call_id, 40)!r} answers no call")


def parse_call(entry: object) -> tuple[str, Json]:
    """The name and arguments of a call, flat or under `function`. Raises ValueError."""
    call = (entry.get("function") or entry) if isinstance(entry, Mapping) else None
    if not isinstance(call, Mapping) or not isinstance(name := call.get("name"), str):
        raise ValueError("a tool call has no `name`")
    arguments = call.get("arguments") or {}
    try:
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, Mapping):
        raise ValueError(f"the arguments of {one_line(name, 64)} are not a JSON object")
    return name, {str(key): value for key, value in arguments.items()}


def _is_parts(content: object) -> bool:
    return (
        isinstance(content, list)
        and bool(content)
        and all(isinstance(part, Mapping) and part.get("type") == "text" for part in content)
    )


def _text(content: object) -> str:
    parts = content if isinstance(content, list | tuple) else [content]
    return "\n".join(filter(None, map(_part_text, parts))).strip()


def _part_text(part: object) -> str:
    if part is None or isinstance(part, str):
        return part or ""
    if not isinstance(part, Mapping):
        return as_text(part)
    if part.get("type") in _UNSPOKEN_PARTS:
        return ""
    text = part.get("refusal") or part.get("text")
    if not isinstance(text, str):  # without its image, a request would be another request
        raise ValueError(f"a content part of type {one_line(part.get('type'), 40)!r} is not text")
    return text
