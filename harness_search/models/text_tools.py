"""Tool calling for local models whose chat template has none.

The tools are listed in the system prompt, and a grammar holds the reply to one call, written
`tool(first="a", second=2)`, or `tool("a")` for one parameter after worked examples. That takes
half the tokens of a JSON call, and makes the choice of tool the reply's first token.
"""

import json
import re
from dataclasses import replace

from harness_search.core.data import Json, digest
from harness_search.core.schema import hoist_definitions
from harness_search.models.exchange import Reply, Request, tool_call

HEADING = "Reply with one call of one of these tools:"
SHOWN_HEADING = 'Reply with one call, such as find_book(isbn="X1972"), of one of these tools:'
_JSON_STYLE = {
    "lenient": True,  # skip what it cannot enforce: the tool still checks its arguments
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
}
_KEYWORD = re.compile(r'\s*,?\s*(?:([^\s="(){}\[\],]+)=)?\s*')


def encode(request: Request) -> Request:
    if not request.tools:
        return request
    functions = [tool["function"] for tool in request.tools]
    system, *rest = request.messages
    named = not _has_worked_calls(rest)
    listing = "\n".join([SHOWN_HEADING if named else HEADING, *map(_signature, functions)])
    messages = [{"role": "system", "content": f"{system['content']}\n\n{listing}"}]
    for original, following in zip(rest, [*rest[1:], system], strict=True):
        if (original["role"], following["role"]) == ("tool", "user"):
            continue  # a worked example that ends on a call: its result would blur the next input
        message = _as_text(original, request, named)
        if message["role"] == messages[-1]["role"]:  # templates want the roles to alternate
            message["content"] = f"{messages.pop()['content']}\n{message['content']}"
        messages.append(message)
    settings = {key: value for key, value in request.settings.items() if key != "tool_choice"}
    extra = settings.get("extra_body", {}) | {"grammar": _grammar(functions, named)}
    return Request(messages, (), settings | {"extra_body": extra})


def decode(reply: Reply, request: Request) -> Reply:
    name, _, text = reply.text.strip().removesuffix(")").partition("(")
    parameters = _parameters(request, name)
    if parameters is None or reply.cut_off:
        return reply
    arguments, at = {}, 0
    try:
        while (keyword := _KEYWORD.match(text, at)) and keyword.end() < len(text):
            value, at = json.JSONDecoder(strict=False).raw_decode(text, keyword.end())
            arguments[keyword[1] or parameters[0]] = value
    except (ValueError, IndexError, RecursionError):
        return reply
    call = tool_call(digest(len(request.messages))[:9], name, json.dumps(arguments))
    return replace(reply, message={"role": "assistant", "tool_calls": [call]})


def _has_worked_calls(messages: list[Json]) -> bool:
    """Without examples to copy the form from, a model leaves an unnamed or unquoted value empty."""
    last_request = max((at for at, m in enumerate(messages) if m["role"] == "user"), default=0)
    return any(message.get("tool_calls") for message in messages[:last_request])


def _parameters(request: Request, name: str) -> list[str] | None:
    functions = (tool["function"] for tool in request.tools if tool["function"]["name"] == name)
    return next((list(f["parameters"].get("properties", ())) for f in functions), None)


def _as_text(message: Json, request: Request, always_named: bool) -> Json:
    if message["role"] == "tool":
        return {"role": "user", "content": f"Result: {message['content']}"}
    calls = []
    for function in (call["function"] for call in message.get("tool_calls", ())):
        arguments = json.loads(function["arguments"])
        named = always_named or len(_parameters(request, function["name"]) or arguments) > 1
        values = (
            (f"{key}=" if named else "") + json.dumps(value, ensure_ascii=False)
            for key, value in arguments.items()
        )
        calls.append(f"{function['name']}({', '.join(values)})")
    return {"role": message["role"], "content": "\n".join(calls) or message.get("content") or ""}


def _grammar(functions: list[Json], named: bool) -> str:
    """In the Lark dialect of llguidance, which llama.cpp hands it to."""
    calls, rules = [], list[str]()
    for function in functions:
        schema = function["parameters"]
        fields, required = schema.get("properties", {}), schema.get("required", ())
        parts = []
        for position, name in enumerate(sorted(fields, key=lambda name: name not in required)):
            lead = f"{', ' if position else ''}{name}=" if named or len(fields) > 1 else ""
            part = f"{json.dumps(lead) if lead else ''} value{len(rules)}"
            parts.append(part if name in required else f"({part})?")
            value = hoist_definitions(fields[name], schema) | {"x-guidance": _JSON_STYLE}
            rules.append(f"value{len(rules)}: %json {json.dumps(value)}")
        calls.append(f'"{function["name"]}(" {" ".join(parts)} ")"')
    return "\n".join(["%llguidance {}", f"start: {' | '.join(calls)}", *rules])


def _signature(function: Json) -> str:
    schema = function["parameters"]
    arguments = ", ".join(
        f"{name}{'' if name in schema.get('required', ()) else '?'}{_kind(field)}"
        for name, field in schema.get("properties", {}).items()
    )
    definitions = f" Types: {json.dumps(schema['$defs'])}" if "$defs" in schema else ""
    return f"- {function['name']}({arguments}): {function['description']}{definitions}"


def _kind(field: Json) -> str:
    """Short, since a CPU spends most of its time reading the prompt."""
    shape = {key: value for key, value in field.items() if key not in ("description", "default")}
    if "enum" in shape:
        kind = ": " + " | ".join(map(str, shape["enum"]))
    elif shape.keys() <= {"type"}:
        kind = "" if shape.get("type", "string") == "string" else f": {shape['type']}"
    else:
        kind = f": {json.dumps(shape)}"
    return f"{kind} ({field['description']})" if "description" in field else kind
