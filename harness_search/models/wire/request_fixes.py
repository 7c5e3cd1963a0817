"""Rewrites requests for a server that has refused one. Its error says which fix it needs."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from harness_search.common.data import Json, digest
from harness_search.models.content import content_of, joined, media_of, text_of
from harness_search.models.exchange import REASONING_FIELDS, Request
from harness_search.models.held import with_enums
from harness_search.models.wire.server_hints import Repair
from harness_search.models.wire.text_tools import calls_as_text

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


def _tools_as_text(messages: _Messages) -> Iterable[Json]:
    return calls_as_text(messages, separator="\n\n")


def _system_as_user(messages: _Messages) -> Iterable[Json]:
    turns: list[Json] = []
    for message in (m | {"role": "user"} if m["role"] == "system" else m for m in messages):
        if turns and turns[-1]["role"] == message["role"] == "user":
            contents = [turns.pop()["content"], message["content"]]
            message = message | {"content": joined(contents, "\n\n")}
        turns.append(message)
    return turns


def _one_system_message(messages: _Messages) -> list[Json]:
    prompts = [text_of(message) for message in messages if message["role"] == "system"]
    opening = [{"role": "system", "content": "\n\n".join(prompts)}] if prompts else []
    return opening + [message for message in messages if message["role"] != "system"]


def _images_from_user(messages: _Messages) -> Iterator[Json]:
    """The images in a reply's results follow them, in a message of the user's."""
    for is_result, group in groupby(messages, lambda message: message["role"] == "tool"):
        media: list[Json] = []
        for message in group:
            if is_result and (own := media_of(message)):
                media += own
                message = message | {"content": text_of(message) or "The image follows."}
            yield message
        if media:
            yield {"role": "user", "content": content_of("From the results above:", media)}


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


def _of_messages(rewrite: Callable[[_Messages], Iterable[Json]]) -> Callable[[Request], Request]:
    return lambda request: replace(request, messages=list(rewrite(request.messages)))


@dataclass(frozen=True)
class _Fix:
    complaint: str
    apply: Callable[[Request], Request]


_ABOUT_REASONING = "|".join(
    [
        *(name for name in REASONING_FIELDS if "_" in name),
        r"['\".]reasoning\W",
        "both content and thinking",
    ]
)
_ALTERNATE = "roles must alternate"
# Where one complaint fits several, the mildest comes first.
_FIXES = {
    Repair.ID_FORMAT: _Fix(r"length (of )?9|9 alphanumeric", _of_messages(_nine_character_ids)),
    Repair.ONE_CALL_A_TURN: _Fix("single tool.calls?", _of_messages(_one_call_a_turn)),
    Repair.TEXT_BESIDE_CALLS: _Fix("either content or tool_calls", _of_messages(_calls_alone)),
    Repair.REASONING_IN_HISTORY: _Fix(_ABOUT_REASONING, _of_messages(_no_reasoning)),
    Repair.IMAGE_IN_RESULT: _Fix(r"image|\btool\b.*\bcontent", _of_messages(_images_from_user)),
    Repair.LATE_SYSTEM_MESSAGE: _Fix(
        r"system message.* (beginning|first)|role \W*system\W* after",
        _of_messages(_one_system_message),
    ),
    Repair.TURN_ORDER: _Fix(
        rf"role \W*user\W* after role \W*tool|{_ALTERNATE}", _of_messages(_assistant_after_results)
    ),
    Repair.TOOL_ROLE: _Fix(_ALTERNATE, _of_messages(_tools_as_text)),
    Repair.SYSTEM_ROLE: _Fix(
        "system (role|messages?) (is |are )?not supported|developer instruction is not enabled"
        f"|only user and assistant roles|{_ALTERNATE}",
        _of_messages(_system_as_user),
    ),
    Repair.RENAMED_MAX_TOKENS: _Fix(r"use \W*max_completion_tokens", _renamed_max_tokens),
    Repair.NO_LOGPROBS: _Fix("log.?prob", _no_logprobs),
    Repair.NO_TEMPERATURE: _Fix("temperature", _no_default_temperature),
}


def apply(request: Request, fixes: Collection[Repair]) -> tuple[Request, list[Repair]]:
    """The request with these fixes applied, and the fixes that changed it."""
    made = []
    for name, fix in _FIXES.items():
        if name in fixes and (fixed := fix.apply(request)) != request:
            request = fixed
            made.append(name)
    return request, made


def with_held_values(request: Request) -> Request:
    """A server that takes tools puts their schemas in the prompt, so only short lists are sent."""
    if not request.held:
        return request
    tools = []
    for tool in request.tools:
        function = tool["function"]
        schema = with_enums(function["parameters"], request.held.get(function["name"], {}))
        tools.append(tool | {"function": function | {"parameters": schema}})
    return replace(request, tools=tools)


def fix_for(complaint: str, refused: Request, known: Collection[Repair]) -> Repair | None:
    for name, fix in _FIXES.items():
        fits = name not in known and re.search(fix.complaint, complaint, re.I)
        if fits and fix.apply(refused) != refused:
            return name
    return None
