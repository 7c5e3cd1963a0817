"""Lists of messages, and the first turn of one."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from harness_search.common.data import Json, as_text
from harness_search.common.errors import BadInput, one_line
from harness_search.common.tool_names import FINISH
from harness_search.harness.schema import Example, ExampleCall
from harness_search.task.inputs.calls import call_id, parse_call, written_call
from harness_search.task.inputs.cells import as_builtin, is_blank
from harness_search.task.inputs.dialects import (
    as_openai,
    has_content,
    is_providers_item,
    is_unspoken,
    role_of,
)
from harness_search.task.inputs.record import fold

SYSTEM_COLUMNS = (
    "system",
    "system_prompt",
    "instructions",
    "system_instruction",
    "systemInstruction",
)
"""Where requests keep a system prompt that is not among their messages."""


def is_conversation(value: object, input_column: str = "input") -> bool:
    if not isinstance(value, list | tuple) or not value:
        return False
    first = value[0]
    if isinstance(first, Mapping) and fold(input_column) in map(fold, first):
        return False  # a list of cases
    if isinstance(first, Mapping) and "role" in first and "content" in first:
        return True
    return has_content(first) and all(role_of(one) or is_providers_item(one) for one in value)


def messages_in(value: object) -> Any:
    """The message list of a log, bare or under `messages`; None if the value is no log."""
    messages = value.get("messages") if isinstance(value, Mapping) else value
    if hasattr(messages, "tolist"):  # from a pandas frame
        messages = as_builtin(messages)
    return messages if is_conversation(messages) else None


def has_calls(messages: list[Any]) -> bool:
    """Whether a tool is called, other than to give the answer."""
    for message in messages:
        with suppress(ValueError, TypeError):  # reading the log reports it
            calls = (call for part in as_openai(message) for call in part.get("tool_calls", ()))
            if any(written_call(call)[0] != FINISH for call in calls):
                return True
    return False


def first_turn(messages: list[Any], where: str) -> Example:
    """The first request, with the calls and the answer that it led to.

    A rollout is given one request, so it cannot be held to what the user said later.
    """
    turn = _Turn()
    for number, message in enumerate(messages, 1):
        try:
            parts = list(as_openai(message))
            if turn.replied and parts[0]["role"] == "user":
                break
            for part in parts:
                turn.add(part)
        except ValueError as error:
            raise BadInput(f"{where}, message {number}: {error}; fix or drop this log") from error
    if not turn.request:
        raise BadInput(f"{where}: no user message has any text; fix or drop this log")
    calls = tuple(ExampleCall(**call) for call in turn.calls)
    return Example(input="\n\n".join(turn.request), calls=calls, answer=turn.answer)


def system_prompt(messages: list[Any], columns: Mapping[str, Any]) -> str:
    """What the logged model was told before its first reply. Call it on a log that has loaded."""
    told = [column_prompt(columns)]
    has_request = False
    for message in messages:
        role = role_of(message)
        if role == "assistant" and has_request:
            break
        has_request |= role == "user"
        if role == "system":
            told.append(next(as_openai(message))["content"])
    return "\n\n".join(filter(None, map(_prompt_text, told)))


def column_prompt(columns: Mapping[str, Any]) -> str:
    return "\n\n".join(filter(None, (_prompt_text(columns.get(name)) for name in SYSTEM_COLUMNS)))


def _prompt_text(value: Any) -> str:
    if is_blank(value):
        return ""
    parts = as_builtin(value)
    parts = parts.get("parts", parts) if isinstance(parts, Mapping) else parts
    try:
        return content_text(next(as_openai({"role": "system", "content": parts}))["content"])
    except ValueError:
        return as_text(value)


class _Turn:
    def __init__(self) -> None:
        self.request: list[str] = []
        self.calls: list[Json] = []
        self.answer: str | None = None
        self.replied = False
        self._waiting: list[tuple[object, Json]] = []

    def add(self, message: Json) -> None:
        role, content = message["role"], message["content"]
        if role == "user":
            self.request += filter(None, [content_text(content)])
        elif role == "assistant":
            if self.request:  # else a greeting
                self._reply(message)
        elif role == "tool":
            self._result(message["tool_call_id"], message["name"], result_text(content))

    def _reply(self, message: Json) -> None:
        calls = message["tool_calls"]
        if not isinstance(calls, list | tuple):
            raise ValueError("`tool_calls` is not a list")
        text = content_text(message["content"])
        self.replied = True
        self.answer = None if calls else text or self.answer  # text beside a call is narration
        earlier, self._waiting = self._waiting, []
        for entry in calls:
            name, arguments = parse_call(entry)
            call = {"name": name, "arguments": arguments}
            self._waiting.append((call_id(entry), call))
            if name == FINISH:
                self.answer = as_text(arguments.get("message", text))
            else:
                self.calls.append(call)
        # The Responses API gives each of several calls a message, and then their results.
        self._waiting += [waiting for waiting in earlier if waiting[0] is not None]

    def _result(self, answered: object, name: object, result: str) -> None:
        # Gemini's results may have no ids, and then only the tool's name says whose they are.
        self._waiting.sort(key=lambda waiting: name not in (None, waiting[1]["name"]))
        for index, (waiting_id, call) in enumerate(self._waiting):
            if answered is None or waiting_id in (None, answered):
                call["result"] = result
                del self._waiting[index]
                return
        if self.request:
            raise ValueError(f"the result for {one_line(answered, 40)!r} answers no call")


def result_text(content: object) -> str:
    if content is None:
        return ""
    return content_text(content) if _is_parts(content) else as_text(content)


def _is_parts(content: object) -> bool:
    return (
        isinstance(content, list)
        and bool(content)
        and all(isinstance(part, Mapping) and part.get("type") == "text" for part in content)
    )


def content_text(content: object) -> str:
    parts = content if isinstance(content, list | tuple) else [content]
    # Anthropic cuts a reply into blocks at each citation, even within a sentence.
    is_cited = any(isinstance(part, Mapping) and part.get("citations") for part in parts)
    return ("" if is_cited else "\n").join(filter(None, map(_part_text, parts))).strip()


def _part_text(part: object) -> str:
    if part is None or isinstance(part, str):
        return part or ""
    if not isinstance(part, Mapping):
        return as_text(part)
    if is_unspoken(part):
        return ""
    text = part.get("refusal") or part.get("text")
    if not isinstance(text, str):  # without its image, a request would be another request
        kind = part.get("type") or next((k for k, v in part.items() if v is not None), None)
        raise ValueError(f"a content part of type {one_line(kind, 40)!r} is not text")
    return text
