"""Fixes a server's replies. It goes by what the server sent, and counts each repair."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any

from harness_search.common.data import Json, digest
from harness_search.common.errors import BadInput, one_line
from harness_search.common.limits import MAX_DEPTH, check_value
from harness_search.models.exchange import Reply, Request, tool_call
from harness_search.models.wire.calls_in_text import Schemas, decode_json, find_calls, fits
from harness_search.models.wire.server_hints import Repair

MAX_CALLS = 128
MAX_THOUGHTS = 16

_THOUGHT_TAGS = {
    **{f"<{name}>": f"</{name}>" for name in ("think", "thinking", "thought", "seed:think")},
    "[THINK]": "[/THINK]",  # Mistral
    "<|channel>thought": "<channel|>",  # Gemma
    "◁think▷": "◁/think▷",  # Kimi
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",  # gpt-oss
}
_THOUGHT_OPENS = re.compile(rf"\s*({'|'.join(map(re.escape, _THOUGHT_TAGS))})")
_THOUGHT_CLOSES = re.compile("|".join(map(re.escape, _THOUGHT_TAGS.values())))
_STRING_OR_ESCAPE = re.compile(r'("(?:[^"\\]|\\.)*+"?)|\\[nrt]', re.S)
_SEPARATOR = re.compile(r"[\s,]*")


def repair(reply: Reply, request: Request) -> Reply:
    reply = _without_thinking(reply)
    if len(reply.tool_calls) > MAX_CALLS:
        return runaway(reply)
    if not reply.cut_off:
        reply = _with_valid_arguments(_with_calls_from_text(reply, request), request)
    return _distinct_call_ids(reply, request)


def runaway(reply: Reply) -> Reply:
    """A reply past our limits is dropped, and counts as one that was cut off."""
    return replace(reply.after(Repair.RUNAWAY), message={"role": "assistant"}, cut_off=True)


def whole_characters(text: str) -> str:
    """Half a character, which a model can emit, would make a server refuse the history."""
    return text.encode(errors="replace").decode()


def _without_thinking(reply: Reply) -> Reply:
    said, thoughts = reply.text, []
    if end := _end_of_opened_thought(said):
        thoughts, said = [said[: end.start()]], said[end.end() :]
    while (opens := _THOUGHT_OPENS.match(said)) and len(thoughts) < MAX_THOUGHTS:
        thought, closed, said = said[opens.end() :].partition(_THOUGHT_TAGS[opens[1]])
        thoughts.append(thought)
        if not closed and not reply.tool_calls:
            reply = replace(reply, cut_off=True)
    if not thoughts:
        return reply
    thinking = "\n".join([reply.message.get("reasoning_content", ""), *thoughts]).strip()
    return reply.after(Repair.THINKING, content=said.strip(), reasoning_content=thinking)


def _end_of_opened_thought(text: str) -> re.Match[str] | None:
    """Where a template opens the thinking, a reply has only the closing tag."""
    for end in islice(_THOUGHT_CLOSES.finditer(text), MAX_THOUGHTS):
        before, after = text[: end.start()], text[end.end() :]
        if any(opener in before for opener in _THOUGHT_TAGS):
            return None
        if not _is_mention(before, after):
            return end
    return None


def _is_mention(before: str, after: str) -> bool:
    """The tag between these is in code, quotes or JSON, or is a word of a sentence."""
    line, rest = before.rpartition("\n")[2], after.partition("\n")[0]
    if before.count("```") % 2 and "```" in after:
        return True
    if any(line.replace(f"\\{mark}", "").count(mark) % 2 and mark in rest for mark in '`"'):
        return True
    if line[-1:] + rest[:1] in ("''", "“”", "()"):
        return True
    return bool(re.fullmatch(r"[\w,:] ", line[-2:]) and re.match(r" [a-z]|[.,;?]", rest))


def _with_calls_from_text(reply: Reply, request: Request) -> Reply:
    if reply.tool_calls or not request.tools:
        return reply
    # Reasoning may only be weighing a call, unless the model stopped there.
    field = "content" if reply.text.strip() else "reasoning_content"
    said, calls = find_calls(reply.message.get(field, ""), _schemas(request))
    if not calls:
        return reply
    if len(calls) > MAX_CALLS:
        return runaway(reply)
    made = [
        tool_call(_new_id(request, index), name, json.dumps(arguments))
        for index, (name, arguments) in enumerate(calls)
    ]
    kind = Repair.CALL_IN_TEXT if field == "content" else Repair.CALL_IN_REASONING
    return reply.after(kind, tool_calls=made, **{field: said})


def _with_valid_arguments(reply: Reply, request: Request) -> Reply:
    calls, repairs = list[Json](), list[Repair]()
    for call in reply.tool_calls:
        name, text = call["function"]["name"], call["function"]["arguments"]
        if not isinstance(arguments := _parsed(text), dict) and text.strip():
            if merged := _unmerged(name, text, request):
                ids = (_new_id(request, len(calls) + index) for index in range(len(merged)))
                calls += [tool_call(new, *one) for new, one in zip(ids, merged, strict=True)]
                repairs.append(Repair.MERGED_CALLS)
                continue
            # Either encoded twice, or with escapes where white space belongs.
            fixed = arguments if isinstance(arguments, str) else _STRING_OR_ESCAPE.sub(r"\1", text)
            if isinstance(arguments := _parsed(fixed), dict):
                text = fixed
                repairs.append(Repair.STRAY_ESCAPES)
        if isinstance(arguments, dict):
            text = _within_limits(text, arguments)
        calls.append(call | {"function": {"name": name, "arguments": text}})
    return reply.after(*repairs, tool_calls=calls) if calls else reply


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text, strict=False)
    return None


def _within_limits(text: str, arguments: Json) -> str:
    """Arguments that no tool or server could take become text that is plainly not JSON."""
    try:
        json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()
        if text.count("{") + text.count("[") > MAX_DEPTH:
            check_value(arguments, "arguments")
    except (ValueError, RecursionError, BadInput):
        return f"(too deep, or with a value that JSON lacks) {one_line(text)}"
    return text


def _unmerged(name: str, text: str, request: Request) -> list[tuple[str, str]]:
    """Parallel calls whose arguments, and perhaps names, a proxy has joined end to end."""
    schemas, values, at = _schemas(request), list[Any](), 0
    with suppress(ValueError, RecursionError):
        while (gap := _SEPARATOR.match(text, at)) and gap.end() < len(text):
            value, at = decode_json(text, gap.end())
            values.append(value)
        offered = "|".join(map(re.escape, sorted(schemas, key=len, reverse=True)))
        names = [name] * len(values) if name in schemas else re.findall(offered, name)
        calls = list(zip(names, values, strict=True))
        named = name in schemas or "".join(names) == name
        if named and 1 < len(calls) <= MAX_CALLS and all(fits(*call, schemas) for call in calls):
            return [(own, _within_limits(json.dumps(value), value)) for own, value in calls]
    return []


def _distinct_call_ids(reply: Reply, request: Request) -> Reply:
    calls = reply.tool_calls
    ids = [call["id"] for call in calls]
    if all(ids) and len(set(ids)) == len(ids):
        return reply
    renamed = [call | {"id": _new_id(request, index)} for index, call in enumerate(calls)]
    return reply.after(Repair.CALL_IDS, tool_calls=renamed)


def _new_id(request: Request, index: int) -> str:
    return digest(len(request.messages), index)[:9]  # Mistral wants nine letters or digits


def _schemas(request: Request) -> Schemas:
    functions = (tool["function"] for tool in request.tools)
    return {function["name"]: function.get("parameters") or {} for function in functions}
