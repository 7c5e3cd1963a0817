"""Tools, calls and results as plain text, for chat templates that have no place for them.

For a local model the tools are listed in the system prompt, and a grammar holds the reply to one
call, written `tool(first="a", second=2)`, or `tool("a")` for one parameter after worked examples.
That takes half the tokens of a JSON call, and makes the choice of tool the reply's first token.
Other servers take no such grammar, so there calls are JSON, which `calls_in_text.py` reads.
"""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from harness_search.common.data import Json, as_text, digest
from harness_search.common.json_schema import hoist_definitions, object_with
from harness_search.common.tool_names import FINISH
from harness_search.models.content import joined, text_of
from harness_search.models.exchange import TOOL_SETTINGS, Reply, Request, tool_call
from harness_search.models.held import with_enums
from harness_search.models.wire.call_grammar import (
    PLAIN_NAME,
    call_grammar,
    sole_parameter,
    write_name,
    write_value,
)

REPLY = "reply_to_user"
HEADING = "Reply with one call of one of these tools:"
SHOWN_HEADING = 'Reply with one call, such as find_book(isbn="X1972"), of one of these tools:'
JSON_HEADING = 'To call one of these tools, reply with only {"name": ..., "arguments": {...}}:'
MOST_IN_SCHEMA = 200
"""Values of a held parameter, in a schema that the model does not read."""
_KEYWORD = re.compile(rf'\s*,?\s*(?:(?:({PLAIN_NAME})|("(?:[^"\\]|\\.)*+"))=)?\s*')


def json_call(message: Json) -> str:
    """An assistant's calls, one on each line."""
    return "\n".join(
        f'{{"name": {json.dumps(function["name"])}, "arguments": {function["arguments"] or "{}"}}}'
        for function in _calls([message])
    )


def tagged_call(message: Json) -> str:
    """What the assistant said, and then its calls in the tags that most models know."""
    calls = (json_call({"tool_calls": [call]}) for call in message["tool_calls"])
    parts = [text_of(message), *(f"<tool_call>\n{call}\n</tool_call>" for call in calls)]
    return "\n".join(filter(None, parts))


def calls_as_text(
    messages: Sequence[Json], write: Callable[[Json], str] = json_call, separator: str = "\n"
) -> list[Json]:
    """Calls become the assistant's text and results the user's, in turns that alternate."""
    turns: list[Json] = []
    for message in messages:
        if message["role"] == "tool":
            message = {"role": "user", "content": joined(["Result: ", message["content"]], "")}
        elif message.get("tool_calls"):
            message = {"role": "assistant", "content": write(message)}
        if turns and turns[-1]["role"] == message["role"]:
            contents = [turn.get("content") for turn in (turns.pop(), message)]
            message = message | {"content": joined(contents, separator)}
        turns.append(message)
    return turns


def encode_as_json(request: Request) -> Request:
    """For any server. A schema holds the reply to one call, unless the model needs to say text."""
    request = _with_chosen_tools(request)
    messages = calls_as_text(request.messages)
    if not request.tools:
        return replace(request, messages=messages)
    functions = [tool["function"] for tool in request.tools]
    settings = _without_tool_settings(request)
    schemas = _schemas(request)
    if FINISH in schemas or request.settings.get("tool_choice") == "required":
        held = {
            name: with_enums(schema, request.held.get(name, {}), MOST_IN_SCHEMA)
            for name, schema in schemas.items()
        }
        schema = {"name": "call", "schema": _call_schema(held)}
        settings["response_format"] = {"type": "json_schema", "json_schema": schema}
    listed = _with_listing(messages, JSON_HEADING, functions)
    return replace(request, messages=listed, tools=(), settings=settings)


def encode(request: Request) -> Request:
    """For a local model."""
    request = _with_reply_tool(_with_chosen_tools(request))
    given, schemas = request.messages, _schemas(request)
    named = not _has_worked_calls(given)
    # Where a worked example ends on a call, its result would blur the next input.
    shown = [
        message
        for message, following in zip(given, [*given[1:], {"role": None}], strict=True)
        if (message["role"], following["role"]) != ("tool", "user") or not request.tools
    ]
    messages = calls_as_text(shown, partial(_short_call, schemas, named))
    if not request.tools:
        return replace(request, messages=messages)
    functions = [tool["function"] for tool in request.tools]
    listed = _with_listing(messages, SHOWN_HEADING if named else HEADING, functions)
    settings = _without_tool_settings(request)
    earlier = [_arguments(function) or {} for function in _calls(given)]
    grammar = {"grammar": call_grammar(schemas, earlier, named=named, held=request.held)}
    settings["extra_body"] = settings.get("extra_body", {}) | grammar
    return replace(request, messages=listed, tools=(), settings=settings)


def decode(reply: Reply, request: Request) -> Reply:
    """Reads the call in a local model's reply. A template may have opened it as thinking."""
    said = reply.text or reply.message.get("reasoning_content", "")
    name, _, text = said.strip().removesuffix(")").partition("(")
    request = _with_chosen_tools(request)
    schema = _schemas(_with_reply_tool(request)).get(name)
    if schema is None or reply.cut_off:
        return reply
    arguments, at = {}, 0
    try:
        while (keyword := _KEYWORD.match(text, at)) and keyword.end() < len(text):
            value, at = json.JSONDecoder(strict=False).raw_decode(text, keyword.end())
            key = json.loads(keyword[2]) if keyword[2] else keyword[1] or sole_parameter(schema)
            if key is None:
                return reply
            arguments[key] = value
    except (ValueError, RecursionError):
        return reply
    if name not in _schemas(request):
        text = as_text(arguments.get("message", ""))
        return replace(reply, message={"role": "assistant", "content": text})
    call = tool_call(digest(len(request.messages))[:9], name, json.dumps(arguments))
    return replace(reply, message={"role": "assistant", "tool_calls": [call]})


def _with_chosen_tools(request: Request) -> Request:
    """Without the tools that `tool_choice` rules out, as the server will not see that setting."""
    match request.settings.get("tool_choice"):
        case "none":
            return replace(request, tools=(), settings=_without_tool_settings(request))
        case {"function": {"name": name}}:
            tools = [tool for tool in request.tools if tool["function"]["name"] == name]
            settings = request.settings | {"tool_choice": "required"}
            return replace(request, tools=tools, settings=settings)
    return request


def _with_reply_tool(request: Request) -> Request:
    """The grammar allows nothing but a call, so a model that may speak needs a tool for that."""
    names = {tool["function"]["name"] for tool in request.tools}
    must_call = request.calls_only or request.settings.get("tool_choice") == "required"
    if not names or must_call or not names.isdisjoint([FINISH, REPLY]):
        return request
    settings = dict(request.settings)
    form = settings.pop("response_format", None) or {}  # a server takes this or a grammar
    kind = {"type": "object" if form.get("type") == "json_object" else "string"}
    schema = object_with("message", form.get("json_schema", {}).get("schema") or kind)
    function = {"name": REPLY, "description": "Say something to the user.", "parameters": schema}
    tools = [*request.tools, {"type": "function", "function": function}]
    return replace(
        request, messages=list(map(_as_reply, request.messages)), tools=tools, settings=settings
    )


def _as_reply(message: Json) -> Json:
    if message["role"] != "assistant" or message.get("tool_calls"):
        return message
    call = tool_call("", REPLY, json.dumps({"message": text_of(message)}))
    return {"role": "assistant", "tool_calls": [call]}


def _has_worked_calls(messages: Sequence[Json]) -> bool:
    """Without examples to copy the form from, a model leaves an unnamed or unquoted value empty."""
    last_request = max((at for at, m in enumerate(messages) if m["role"] == "user"), default=0)
    return any(function["name"] != REPLY for function in _calls(messages[:last_request]))


def _schemas(request: Request) -> dict[str, Json]:
    """Each tool's parameters, with any that its schema leaves open and earlier calls have used."""
    functions = (tool["function"] for tool in request.tools)
    schemas = {function["name"]: function.get("parameters", {}) for function in functions}
    for function in _calls(request.messages):
        schema = schemas.get(function["name"])
        if schema is not None and "additionalProperties" not in schema:
            declared = schema.get("properties", {})
            used = {name: True for name in _arguments(function) or () if name not in declared}
            schemas[function["name"]] = schema | {"properties": declared | used}
    return schemas


def _calls(messages: Sequence[Json]) -> list[Json]:
    return [call["function"] for message in messages for call in message.get("tool_calls") or ()]


def _arguments(function: Json) -> Json | None:
    with suppress(ValueError, RecursionError):
        if isinstance(arguments := json.loads(function["arguments"] or "{}"), dict):
            return arguments
    return None


def _short_call(schemas: dict[str, Json], named: bool, message: Json) -> str:
    calls = []
    for function in _calls([message]):
        name, arguments = function["name"], _arguments(function)
        schema = schemas.get(name, {"properties": arguments or {}})  # it is not offered now
        sole = None if named else sole_parameter(schema)
        values = (
            ("" if key == sole else write_name(key)) + write_value(value)
            for key, value in (arguments or {}).items()
        )
        calls.append(f"{name}({function['arguments'] if arguments is None else ', '.join(values)})")
    return "\n".join(calls)


def _without_tool_settings(request: Request) -> Json:
    return {key: value for key, value in request.settings.items() if key not in TOOL_SETTINGS}


def _call_schema(schemas: dict[str, Json]) -> Json:
    calls = [
        {
            "type": "object",
            "properties": {"name": {"const": name}, "arguments": schema},
            "required": ["name", "arguments"],
            "additionalProperties": False,
        }
        for name, schema in schemas.items()
    ]
    return hoist_definitions({"anyOf": calls}, *schemas.values())


def _with_listing(messages: list[Json], heading: str, functions: list[Json]) -> list[Json]:
    listing = "\n".join([heading, *map(_signature, functions)])
    if messages[0]["role"] != "system":
        return [{"role": "system", "content": listing}, *messages]
    return [{"role": "system", "content": f"{text_of(messages[0])}\n\n{listing}"}, *messages[1:]]


def _signature(function: Json) -> str:
    schema = function.get("parameters", {})
    arguments = ", ".join(
        f"{name}{'' if name in schema.get('required', ()) else '?'}{_kind(field)}"
        for name, field in schema.get("properties", {}).items()
    )
    types = schema.get("$defs") or schema.get("definitions")
    definitions = f" Types: {json.dumps(types)}" if types else ""
    return f"- {function['name']}({arguments}): {function.get('description', '')}{definitions}"


def _kind(field: Json | bool) -> str:
    """Short, since a CPU spends most of its time reading the prompt."""
    if isinstance(field, bool):
        return ""
    shape = {key: value for key, value in field.items() if key not in ("description", "default")}
    if "enum" in shape:
        kind = ": " + " | ".join(map(str, shape["enum"]))
    elif shape.keys() <= {"type"}:
        kind = "" if shape.get("type", "string") == "string" else f": {shape['type']}"
    else:
        kind = f": {json.dumps(shape)}"
    return f"{kind} ({field['description']})" if "description" in field else kind
