"""Reads tool calls that a server left in the text, in each model family's own syntax.

The servers' own parsers come only with the servers, and each knows one family. The general
ones take whatever looks like a call. A call that was only quoted must not run, so this is strict.
"""

import ast
import json
import re
import warnings
from collections.abc import Mapping
from typing import Any

from harness_search.common.data import Json
from harness_search.common.json_schema import hoist_definitions, violation

type Schemas = Mapping[str, Json]
"""The parameters of each offered tool."""
type Calls = list[tuple[str, Json]]
type _Read = tuple[Calls, int]
"""Calls, and where their text ends."""

_OPENERS = (
    r"<tool_call>|<function_call>|<tools>"  # Qwen
    r"|<\|tool_call>|<start_function_call>|```tool_(?:code|call)"  # Gemma
    r"|\[TOOL_CALLS\]"  # Mistral
    r"|<\|(?:python_tag|python_start|tool_call_start)\|>"  # Llama and its kin
)
_CLOSERS = (
    r"</tool_call>|</function_call>|</tools>|</function>|<tool_call\|>|<end_function_call>|```"
    r"|<\|(?:python_end|tool_call_end|eom_id|eot_id|im_end)\|>|<end_of_turn>|</s>"
)
CALL_TAG = re.compile(rf"{_OPENERS}|<function=")
_BETWEEN = re.compile(rf"(?:[\s;,]+|{_OPENERS}|{_CLOSERS})*+")
_END = re.compile(rf"{_CLOSERS}|\Z")
_INTRODUCES_EXAMPLE = re.compile(r"example|e\.g\.|like (this|so)|such as|syntax|would", re.I)

_FUNCTION_TAG = re.compile(r"<function=([\w.-]+)>\s*")
_PARAMETER_TAG = re.compile(r"<parameter=([^>\n]+)>\n?(.*?)\n?</parameter>\s*", re.S)
_NAME_THEN_JSON = re.compile(r"([\w.-]+)(?:\[CALL_ID\]\w+)?(?:\[ARGS\])?\s*(?=\{)")
_GEMMA = re.compile(r"call:([\w.-]+)(?=\{)")
_GEMMA_PART = re.compile(
    r'(<\|"\|>|<escape>)(.*?)\1|"(?:[^"\\]|\\.)*+"?|(?<=[{,])\s*+([\w-]++)(?=\s*:)', re.S
)
_PYTHON = re.compile(r"\[?\s*(?:print\()?(\w+)\(")
_SOURCE = "<reply>"

decode_json = json.JSONDecoder(strict=False).raw_decode
warnings.filterwarnings("ignore", category=SyntaxWarning, module=_SOURCE)


def find_calls(text: str, schemas: Schemas) -> tuple[str, Calls]:
    """The calls that the text ends with, and what is said before them.

    There are none unless each names an offered tool and fits its schema.
    """
    starts = [0]
    if (tag := CALL_TAG.search(text)) and tag.start() and not _is_quoting(text[: tag.start()]):
        starts.append(tag.start())
    for start in starts:
        try:
            calls = _read_all(text, start, schemas)
            if calls and all(fits(name, arguments, schemas) for name, arguments in calls):
                return text[:start].strip(), calls
        except (ValueError, TypeError, LookupError, SyntaxError, RecursionError, MemoryError):
            continue  # the last two are how Python's parsers refuse deep nesting
    return text, []


def fits(name: str, arguments: object, schemas: Schemas) -> bool:
    json.dumps(arguments)  # a Python literal may be a set or bytes
    return (
        name in schemas and isinstance(arguments, dict) and not violation(schemas[name], arguments)
    )


def _is_quoting(before: str) -> bool:
    """The text leads up to a call as to an example, or stops in the middle of a sentence."""
    line = before.rpartition("\n")[2].strip()
    lead = before.rstrip().rpartition("\n")[2]
    return (
        before.count("```") % 2 == 1
        or (bool(line) and line[-1] not in ".!?。")
        or bool(_INTRODUCES_EXAMPLE.search(re.split(r"[.!?] (?=[A-Z])", lead)[-1]))
    )


def _read_all(text: str, at: int, schemas: Schemas) -> Calls:
    calls: Calls = []
    if text[at:].lstrip().startswith("```") and not CALL_TAG.match(text[at:].lstrip()):
        return calls
    while (between := _BETWEEN.match(text, at)) and between.end() < len(text):
        more, at = _read_one(text, between.end(), schemas)
        calls += more
    return calls


def _read_one(text: str, at: int, schemas: Schemas) -> _Read:
    if tag := _FUNCTION_TAG.match(text, at):
        return _read_tags(text, tag, schemas)
    if (call := _PYTHON.match(text, at)) and call[1] in schemas:
        end = _end(text, at)
        return _read_python(text[at:end], schemas), end
    if call := _GEMMA.match(text, at):
        end = _end(text, at)
        as_json = _GEMMA_PART.sub(_gemma_as_json, text[call.end() : end])
        return [(call[1], json.loads(as_json, strict=False))], end
    if named := _NAME_THEN_JSON.match(text, at):
        arguments, end = decode_json(text, named.end())
        return [(named[1], arguments)], end
    value, end = decode_json(text, at)
    return list(map(_from_object, value if isinstance(value, list) else [value])), end


def _end(text: str, at: int) -> int:
    return next(_END.finditer(text, at)).start()


def _from_object(value: Any) -> tuple[str, Json]:
    match value:
        case {"function": dict(inner)}:
            return _from_object(inner)
        case {"name": str(name), "arguments": given} | {"name": str(name), "parameters": given}:
            return name, json.loads(given) if isinstance(given, str) else given
    raise ValueError("not a call")


def _read_tags(text: str, tag: re.Match[str], schemas: Schemas) -> _Read:
    name, at = tag[1], tag.end()
    arguments: Json = {}
    if text.startswith("{", at):
        arguments, at = decode_json(text, at)
    while parameter := _PARAMETER_TAG.match(text, at):
        arguments[parameter[1]] = _typed(parameter[2], parameter[1], schemas[name])
        at = parameter.end()
    if not text.startswith("</function>", at):
        raise ValueError("the call is not closed")
    return [(name, arguments)], at


def _typed(value: str, name: str, schema: Json) -> Any:
    """The syntax has no types, so a value stays text wherever the schema allows text."""
    field = schema.get("properties", {}).get(name, {})
    if not violation(hoist_definitions(field, schema), value):
        return value
    return json.loads(value.lower() if value in ("True", "False") else value, strict=False)


def _gemma_as_json(part: re.Match[str]) -> str:
    return json.dumps(part[2]) if part[1] else json.dumps(part[3]) if part[3] else part[0]


def _read_python(source: str, schemas: Schemas) -> Calls:
    nodes: list[ast.expr] = []
    for statement in ast.parse(source, _SOURCE).body:
        match statement:
            case ast.Expr(ast.List(several) | ast.Call(ast.Name("print"), several)):
                nodes += several
            case ast.Expr(one):
                nodes.append(one)
            case _:
                raise ValueError("not a call")
    return [_from_python(node, schemas) for node in nodes]


def _from_python(node: ast.expr, schemas: Schemas) -> tuple[str, Json]:
    match node:
        case ast.Call(ast.Name(name), values, keywords) if all(k.arg for k in keywords):
            names = list(schemas[name].get("properties", ()))[: len(values)]
            given = [*zip(names, values, strict=True), *((str(k.arg), k.value) for k in keywords)]
            if len(dict(given)) == len(given):
                return name, {key: ast.literal_eval(value) for key, value in given}
    raise ValueError("not a call")
