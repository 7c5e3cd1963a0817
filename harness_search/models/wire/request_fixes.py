"""Mends requests for a server that has refused one. Its own words say which mend it needs."""

import json
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from harness_search.common.data import Json, digest
from harness_search.models.exchange import REASONING_FIELDS, Request
from harness_search.models.wire.server_hints import Repair

type _Messages = Sequence[Json]

_NINE = re.compile(r"[A-Za-z0-9]{9}")


def _nine_character_ids(messages: _Messages) -> Iterator[Json]:
    def short(call_id: str) -> str:
        return call_id if _NINE.fullmatch(call_id) else digest(call_id)[:9]

    for message in messages:
        if calls := message.get("tool_calls"):
            yield message | {"tool_calls": [call | {"id": short(call["id"])} for call in calls]}
        elif "tool_call_id" in message:
            yield message | {"tool_call_id": short(message["tool_call_id"])}
        else:
            yield message


def _one_call_a_turn(messages: _Messages) -> Iterator[Json]:
    waiting: dict[str, Json] = {}
    for message in messages:
        if len(calls := message.get("tool_calls", ())) > 1:
            waiting = {call["id"]: call for call in calls[1:]}
            message = message | {"tool_calls": calls[:1]}
        elif call := waiting.pop(message.get("tool_call_id", ""), None):
            yield {"role": "assistant", "tool_calls": [call]}
        yield message


def _calls_alone(messages: _Messages) -> Iterator[Json]:
    return (_without(m, "content") if m.get("tool_calls") else m for m in messages)


def _no_reasoning(messages: _Messages) -> Iterator[Json]:
    return (_without(message, *REASONING_FIELDS) for message in messages)


def _assistant_after_results(messages: _Messages) -> Iterator[Json]:
    role = None
    for message in messages:
        if (role, message["role"]) == ("tool", "user"):
            yield {"role": "assistant", "content": "Done."}
        role = message["role"]
        yield message


def _tools_as_text(messages: _Messages) -> Iterator[Json]:
    def as_text(message: Json) -> Json:
        if message["role"] == "tool":
            return {"role": "user", "content": f"Result: {message['content']}"}
        calls = [
            f'{{"name": {json.dumps(function["name"])}, "arguments": {function["arguments"]}}}'
            for function in (call["function"] for call in message.get("tool_calls", ()))
        ]
        return {"role": "assistant", "content": "\n".join(calls)} if calls else message

    return _joined(list(map(as_text, messages)))


def _system_as_user(messages: _Messages) -> Iterator[Json]:
    return _joined([m | {"role": "user"} if m["role"] == "system" else m for m in messages])


def _joined(messages: _Messages) -> Iterator[Json]:
    """Two user turns in a row become one."""
    turns: list[Json] = []
    for message in messages:
        if turns and turns[-1]["role"] == message["role"] == "user":
            message = message | {"content": f"{turns.pop()['content']}\n\n{message['content']}"}
        turns.append(message)
    return iter(turns)


def _without(message: Json, *fields: str) -> Json:
    return {key: value for key, value in message.items() if key not in fields}


def _renamed_max_tokens(request: Request) -> Request:
    limit = {"max_completion_tokens": request.settings["max_tokens"]}
    return replace(request, settings=_without(request.settings, "max_tokens") | limit)


def _no_logprobs(request: Request) -> Request:
    return replace(request, settings=_without(request.settings, "logprobs", "top_logprobs"))


def _no_default_temperature(request: Request) -> Request:
    if "temperature" in request.chosen or request.settings.get("temperature") != 0:
        return request
    return replace(request, settings=_without(request.settings, "temperature"))


def _of_messages(mend: Callable[[_Messages], Iterator[Json]]) -> Callable[[Request], Request]:
    return lambda request: replace(request, messages=list(mend(request.messages)))


@dataclass(frozen=True)
class _Quirk:
    complaint: str
    mend: Callable[[Request], Request]


_ABOUT_REASONING = "|".join(
    [
        *(name for name in REASONING_FIELDS if "_" in name),
        r"['\".]reasoning\W",
        "both content and thinking",
    ]
)
_ALTERNATE = "roles must alternate"
# Where one complaint fits several, the mildest comes first.
_QUIRKS = {
    Repair.ID_FORMAT: _Quirk(r"length (of )?9|9 alphanumeric", _of_messages(_nine_character_ids)),
    Repair.ONE_CALL_A_TURN: _Quirk("single tool.calls?", _of_messages(_one_call_a_turn)),
    Repair.TEXT_BESIDE_CALLS: _Quirk("either content or tool_calls", _of_messages(_calls_alone)),
    Repair.REASONING_IN_HISTORY: _Quirk(_ABOUT_REASONING, _of_messages(_no_reasoning)),
    Repair.TURN_ORDER: _Quirk(
        rf"role \W*user\W* after role \W*tool|{_ALTERNATE}", _of_messages(_assistant_after_results)
    ),
    Repair.TOOL_ROLE: _Quirk(_ALTERNATE, _of_messages(_tools_as_text)),
    Repair.SYSTEM_ROLE: _Quirk(
        "system (role|messages?) (is |are )?not supported|developer instruction is not enabled"
        f"|only user and assistant roles|{_ALTERNATE}",
        _of_messages(_system_as_user),
    ),
    Repair.RENAMED_MAX_TOKENS: _Quirk(r"use \W*max_completion_tokens", _renamed_max_tokens),
    Repair.NO_LOGPROBS: _Quirk("log.?prob", _no_logprobs),
    Repair.NO_TEMPERATURE: _Quirk("temperature", _no_default_temperature),
}


def mend(request: Request, quirks: Collection[Repair]) -> tuple[Request, list[Repair]]:
    """The request as a server with these quirks takes it, and those that changed it."""
    made = []
    for name, quirk in _QUIRKS.items():
        if name in quirks and (mended := quirk.mend(request)) != request:
            request = mended
            made.append(name)
    return request, made


def quirk_behind(complaint: str, refused: Request, known: Collection[Repair]) -> Repair | None:
    for name, quirk in _QUIRKS.items():
        fits = name not in known and re.search(quirk.complaint, complaint, re.I)
        if fits and quirk.mend(refused) != refused:
            return name
    return None
