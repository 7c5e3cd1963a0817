"""Tells a log, whose replies are the answer, from a conversation that the model is to read."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from harness_search.common.data import Json, as_text
from harness_search.common.errors import BadInput
from harness_search.task.exact import folded
from harness_search.task.inputs.cells import is_blank
from harness_search.task.inputs.dialects import as_openai, role_of
from harness_search.task.inputs.messages import first_turn, messages_in

_LABEL_WORDS = 5
"""A longer `expected` could be a reply in other words."""
_SERIALISED = re.compile(r"""\s*(?:\[\s*[{(\[]|\{)\s*["']""")


def log_under_input(value: object, expected: object, calls: object, where: str) -> Any:
    """The messages of an `input` that is a log. None if the model may be shown it as it is."""
    if not (messages := _with_reply(value)):
        return None
    ends_with_request = _ends_with_request(messages)
    if is_blank(expected):
        if not ends_with_request:
            return messages
        if not is_blank(calls):
            return None
    elif _is_answer(expected, _first_answer(messages)):
        return messages
    elif ends_with_request or _is_label_of(messages, expected):
        return None
    raise may_hold_answer(where)


def has_reply(value: object) -> bool:
    return _with_reply(value) is not None


def may_hold_answer(where: str) -> BadInput:
    return BadInput(
        f"{where}: `input` is a list of messages whose replies may give the answer away; if it "
        "is a log, call the column `messages`; if the model is to read it, write it as "
        '{"transcript": [...]}'
    )


def awaits_expected(messages: list[Any], expected: object) -> bool:
    """The messages are a history: they end with a later request, which `expected` answers."""
    if is_blank(expected) or not _with_reply(messages) or not _ends_with_request(messages):
        return False
    return not _is_answer(expected, _first_answer(messages))


def check_expected(messages: list[Any], expected: object, answer: str | None, where: str) -> None:
    """A case is a log's first turn, so its `expected` must not belong to a later one."""
    if _is_answer(expected, answer) or not _with_reply(messages):
        return
    later = (_first_answer(messages[start:]) for start in turn_starts(messages)[1:])
    if any(_is_answer(expected, reply) for reply in later):
        raise BadInput(
            f"{where}: `expected` seems to answer a later turn, and only a log's first turn is "
            "used; end the messages with the request that it answers"
        )


def _with_reply(value: Any) -> Any:
    """The messages, even as a cell's text, if a reply follows a request among them."""
    if isinstance(value, str) and _SERIALISED.match(value):
        for parse in (json.loads, ast.literal_eval):  # pandas writes a list as Python prints it
            with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                value = parse(value)
                break
    if isinstance(value, Mapping) and "contents" in value:  # a request to Gemini
        value = value["contents"]
    messages = None if isinstance(value, str) else messages_in(value)
    roles = list(map(role_of, messages or ()))
    return messages if "user" in roles and "assistant" in roles[roles.index("user") :] else None


def _read(message: object) -> Json:
    """The message in OpenAI's form, or only its role if it cannot be read."""
    try:
        return next(as_openai(message))
    except ValueError:
        return {"role": role_of(message)}


def turn_starts(messages: list[Any]) -> list[int]:
    roles = [None, *(_read(message)["role"] for message in messages)]
    return [index for index in range(len(messages)) if roles[index] != "user" == roles[index + 1]]


def _ends_with_request(messages: list[Any]) -> bool:
    roles = [_read(message)["role"] for message in messages]
    return bool([role for role in roles if role != "system"][-1] == "user")


def _first_answer(messages: list[Any]) -> str | None:
    try:
        return first_turn(messages, "").answer
    except BadInput:
        return None


def _is_answer(expected: object, reply: str | None) -> bool:
    return reply is not None and folded(as_text(expected)) == folded(reply)


def _is_label_of(messages: list[Any], expected: object) -> bool:
    """`expected` is a few words that no reply has, and there are no calls to give away."""
    replies = [reply for reply in map(_read, messages) if reply["role"] == "assistant"]
    if any(reply.get("tool_calls", True) for reply in replies):
        return False
    label = as_text(expected)
    if label.lstrip()[0] in "[{" or len(label.split()) > _LABEL_WORDS:
        return False
    return all(_letters(label) not in _letters(as_text(reply["content"])) for reply in replies)


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, folded(text)))
