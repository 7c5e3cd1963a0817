"""Tells whether a program crashed on the model's reply. Without evidence, the fault is its own."""

import json
import re
from collections.abc import Iterator, Sequence

from harness_search.agents.client_apis.protocol import ClientRequest
from harness_search.agents.client_step import specs_of
from harness_search.agents.program.launch import Exit
from harness_search.agents.program.record import Exchange
from harness_search.common.data import Json, as_text
from harness_search.common.errors import one_line
from harness_search.common.json_schema import violation
from harness_search.harness.step.messages import parse_arguments, text_of
from harness_search.tools.outages import reads_as_outage

_NOT_JSON = re.compile(
    r"JSONDecodeError|invalid JSON|not valid JSON|in JSON at|of JSON input", re.I
)
_INVALID = re.compile(r"ValidationError|ZodError|OutputParserException|ModelBehavior")
_OUT_OF_TURNS = re.compile(
    r"max(imum)?[ _]?(turns|steps|iterations)|GraphRecursion|UsageLimit", re.I
)
_MISSING_KEY = re.compile(r"KeyError: '(\w+)'")
_QUOTED = re.compile(r"""'([^'\n]+)'|"([^"\n]+)"|KeyError: (-?\d+)""")


def fault_in_reply(exchanges: Sequence[Exchange], ended: Exit) -> str | None:
    if ended.timed_out or reads_as_outage(ended.error, {}):
        return None
    named = (fault for exchange in exchanges for fault in _named_by(ended.error, *exchange))
    return next(_broken_contracts(exchanges), None) or next(named, None)


def _broken_contracts(exchanges: Sequence[Exchange]) -> Iterator[str]:
    """Replies that are not what their requests asked for."""
    for request, message in exchanges:
        specs = specs_of(request)
        for call in message.get("tool_calls") or ():
            name, raw = call["function"]["name"], call["function"]["arguments"]
            if name not in specs:
                yield f"The model called {name}, which is not one of its tools."
            elif (arguments := parse_arguments(raw)) is None:
                yield f"The model's arguments for {name} are not a JSON object."
            elif problem := violation(specs[name].parameters, arguments):
                yield f"The model's arguments for {name} are invalid: {problem}"
            elif extra := _undeclared(arguments, specs[name].parameters):
                yield f"The model gave {name} the argument {min(extra)}, which it does not take."
        if not message.get("tool_calls") and (problem := _misfit(request, text_of(message))):
            yield f"The model's reply is not in the format that was asked for: {problem}"


def _undeclared(arguments: Json, schema: Json) -> set[str]:
    if "properties" not in schema or schema.get("additionalProperties"):
        return set()
    return set(arguments).difference(schema["properties"])


def _misfit(request: ClientRequest, text: str) -> str | None:
    if request.settings.get("tool_choice") not in (None, "auto", "none"):
        return "it calls no tool"
    wanted = request.settings.get("response_format") or {}
    if wanted.get("type") not in ("json_object", "json_schema"):
        return None
    if not _is_json(text):
        return "it is not JSON"
    return violation(wanted.get("json_schema", {}).get("schema") or {}, json.loads(text))


def _named_by(error: str, request: ClientRequest, message: Json) -> Iterator[str]:
    """What the program's own error says of the reply."""
    calls, text = message.get("tool_calls") or (), text_of(message).strip()
    written: list[object] = [parse_arguments(call["function"]["arguments"]) for call in calls]
    if calls and _OUT_OF_TURNS.search(error):
        yield "The model used up the program's turns."
    if not calls:
        written = [text, json.loads(text)] if _is_json(text) else [text]
        if _INVALID.search(error) or (_NOT_JSON.search(error) and not _is_json(text)):
            yield "It could not parse the model's reply."
        # Only a field that the model was told of: any other may be the program's own.
        key, told = _MISSING_KEY.search(error), as_text(request.messages)
        if key and _is_json(text) and key[1] not in text and re.search(rf"\b{key[1]}\b", told):
            yield f"The model's reply lacks {key[1]}."
    quoted = {"".join(groups).casefold() for groups in _QUOTED.findall(error)}
    for value in _values(written):
        # Python's errors cut a long text short.
        if any(one == value or (len(one) > 40 and value.startswith(one)) for one in quoted):
            yield f"It failed on {one_line(value, 80)!r}, which the model wrote."


def _values(data: object) -> Iterator[str]:
    if isinstance(data, dict | list):
        for part in data.values() if isinstance(data, dict) else data:
            yield from _values(part)
    else:
        yield repr(data).strip("'\"").casefold()


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
