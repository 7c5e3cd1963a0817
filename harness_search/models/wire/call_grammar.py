"""A grammar for calls such as `tool(first="a", second=2)`, in llguidance's dialect of Lark.

Every call that fits a tool's schema fits the grammar, with arguments and fields in any order.
llguidance's own JSON schemas fix that order, so they are used for scalars only. What the grammar
cannot enforce it allows: the tool still checks its arguments.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any
from urllib.parse import unquote

from harness_search.common.data import Json
from harness_search.models.held import Held, Holds

PLAIN_NAME = r'[^\s="(){}\[\],]+'
_STRING = r'"([^"\\\x00-\x1f]|\\["\\bfnrt]|\\u[0-9a-f]{4})*"'
_TYPES = ("string", "number", "boolean", "null", "array", "object")
_BOUNDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_NO_SPACE = {"x-guidance": {"whitespace_flexible": False}}  # a small model would never stop
_MOST_TRACKED = 64  # a rule's parameter has one bit for each name that was used
_MOST_COUNTED = 1000
_DATE_TIME = "^[0-9]{4}-[0-9]{2}-[0-9]{2}[0-9TtZz :.+-]*$"  # llguidance's demands a time zone
_PORTABLE_PATTERN = re.compile(
    r"\^(\\[d.+*?()|/-]|\[(\w-\w|[\w .,@+/:])+-?\]|\(\?:|\((?!\?)|\{\d+(,\d*)?\}"
    r"|[\w ,@#/:|)-]|[*+?](?![*+?]))*+\$"
)
"""Patterns that llguidance reads as Python does. Others, such as look-aheads, it would refuse."""


def write_name(name: str) -> str:
    return f"{name if re.fullmatch(PLAIN_NAME, name) else write_value(name)}="


def write_value(value: Any) -> str:
    """JSON as the grammar spells it."""
    if isinstance(value, dict):
        return "{" + ", ".join(_write_key(k) + write_value(v) for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(write_value, value))}]"
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else f"{Decimal(repr(value)):f}"
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _write_key(name: str) -> str:
    return f"{write_value(name)}: "


def fields_of(schema: Json) -> Json:
    """The schema of each named field, the required ones first."""
    declared = schema.get("properties", {})
    required = _required(schema)
    fields = declared | {name: True for name in sorted(required) if name not in declared}
    return dict(sorted(fields.items(), key=lambda field: field[0] not in required))


def sole_parameter(schema: Json) -> str | None:
    """The parameter whose name a call can leave out."""
    fields = fields_of(schema)
    return next(iter(fields)) if len(fields) == 1 and not _takes_other_names(schema) else None


def call_grammar(
    tools: dict[str, Json], earlier: Sequence[Json], *, named: bool, held: Holds | None = None
) -> str:
    """`tools` has each tool's parameters, and `earlier` the arguments of the calls so far.

    Unless `named`, a sole parameter goes unnamed.
    """
    rules: list[str] = []
    keys = sorted({key for arguments in earlier for key in _keys_in(list(arguments.values()))})
    calls = []
    for name, schema in tools.items():
        arguments = _Rules(schema, keys, rules).arguments(named, (held or {}).get(name, {}))
        calls.append(f'{write_value(name + "(")} {arguments} ")"')
    return "\n".join(["%llguidance {}", f"start: {' | '.join(calls)}", *rules])


class _Rules:
    """Adds the rules for one tool's schema. Each method returns an expression that uses them."""

    def __init__(self, root: Json, earlier_keys: list[str], lines: list[str]) -> None:
        self._root, self._earlier_keys, self._lines = root, earlier_keys, lines
        self._names: dict[str, str] = {}

    def arguments(self, named: bool, held: Mapping[str, Held]) -> str:
        schema, sole = self._root, sole_parameter(self._root)
        if held:
            fields = (schema["properties"] | dict(held)).items()
            schema = schema | {"properties": {k: v for k, v in fields if v != Held()}}
        if not named and sole is not None and sole in fields_of(schema):
            value = self._value(fields_of(schema)[sole])
            return value if _required(schema) else f"{value}?"
        others = f"({PLAIN_NAME}|{_STRING})=" if _takes_other_names(schema) else None
        return self._members(schema, write_name, others)

    def _value(self, schema: Any) -> str:
        if isinstance(schema, Held):
            return self._held(schema)
        schema = schema if isinstance(schema, dict) else {}
        key = json.dumps(schema)
        if key not in self._names:  # named before it is built, as a schema may refer to itself
            at = len(self._lines)
            self._names[key] = f"value{at}"
            self._lines.append("")
            self._lines[at] = f"value{at}: {self._alternatives(schema)}"
        return self._names[key]

    def _held(self, held: Held) -> str:
        choices = [write_value(write_value(value)) for value in held.values]
        if held.texts:
            choices.append(self._span_of(held.texts))
        return f"({' | '.join(choices)})"

    def _span_of(self, texts: Sequence[Sequence[str]]) -> str:
        """A string that is a run of one text's words, with no space at either end."""
        spelt = ([write_value(word)[1:-1] for word in words] for words in texts)
        runs = " | ".join(f"%regex {json.dumps({'substring_chunks': words})}" for words in spelt)
        if runs not in self._names:
            name = self._names[runs] = f"SPAN{len(self._lines)}"
            self._lines.append(f'{name}: "\\"" (({runs}) & /[^ ](.*[^ ])?/) "\\""')
        return self._names[runs]

    def _alternatives(self, schema: Json) -> str:
        choices = [schema["const"]] if "const" in schema else schema.get("enum")
        if choices and not any(isinstance(choice, dict | list) for choice in choices):
            return " | ".join(write_value(write_value(choice)) for choice in choices)
        if isinstance(schema.get("$ref"), str):
            return self._value(_resolve(schema["$ref"], self._root))
        branches = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf", [])[:1]
        if branches and "type" not in schema:
            return " | ".join(map(self._value, branches))
        types = schema.get("type") or _TYPES
        if isinstance(types, str):
            return self._of_type(types, schema)
        return " | ".join(self._value(schema | {"type": kind}) for kind in types)

    def _of_type(self, kind: str, schema: Json) -> str:
        if kind == "object":
            is_open = schema.get("additionalProperties") is not False
            others = f"{_STRING}: " if is_open or "patternProperties" in schema else None
            return f'"{{" {self._members(schema, _write_key, others)} "}}"'
        if kind == "array":
            return f'"[" {self._items(schema)} "]"'
        if kind not in (*_TYPES, "integer"):
            return self._value({})
        return f"%json {json.dumps({'type': kind} | _enforceable(kind, schema) | _NO_SPACE)}"

    def _items(self, schema: Json) -> str:
        leading, most = schema.get("prefixItems", ()), schema.get("maxItems", _MOST_COUNTED)
        fewest = min(schema.get("minItems", 0), _MOST_COUNTED)
        if not most or len(leading) == fewest == most:
            return ' ", " '.join(map(self._value, leading[:most]))
        item = self._value({"anyOf": [*leading, schema.get("items", True)]})
        count = f"{max(fewest - 1, 0)},{most - 1 if most < _MOST_COUNTED else ''}"
        items = item if most == 1 else f'{item} (", " {item}){{{count}}}'
        return items if fewest else f"({items})?"

    def _members(self, schema: Json, write: Callable[[str], str], others: str | None) -> str:
        """Each field at most once, in any order. `others` is a pattern for further names."""
        fields, required = fields_of(schema), min(len(_required(schema)), _MOST_TRACKED)
        leads = [write_value(write(name)) for name in fields]
        members = [
            f"{lead} {self._value(field)}"
            for lead, field in zip(leads, fields.values(), strict=True)
        ]
        if len(members) <= 1 and not others:
            return "".join(member if required else f"({member})?" for member in members)
        tracked = members[:_MOST_TRACKED]
        untracked = members[_MOST_TRACKED:]
        late = []
        if others:
            value = self._value("patternProperties" in schema or schema.get("additionalProperties"))
            other = f"{self._other_name(others, leads)} {value}"
            if not required or _takes_other_names(schema):
                untracked.append(other)
            else:  # invented names would put off the required ones for ever
                late.append(other)
                known = (key for key in self._earlier_keys if key not in fields)
                untracked += [f"{write_value(write(key))} {value}" for key in known]
        rest = f"rest{len(self._lines)}"
        if_complete = f" %if is_ones([0:{required}])" if required else ""
        after = [f'""{if_complete}', *(f'", " {other} {rest}::_{if_complete}' for other in late)]
        first = []
        for bit, member in enumerate(tracked):
            first.append(f"{member} {rest}::{1 << bit:#x}")
            after.append(f'", " {member} {rest}::set_bit({bit}) %if bit_clear({bit})')
        for member in untracked:
            first.append(f"{member} {rest}::0x0")
            after.append(f'", " {member} {rest}::_')
        self._lines.append(f"{rest}::_ : {' | '.join(after)}")
        return f"({' | '.join(first)}){'' if required else '?'}"

    def _other_name(self, pattern: str, declared: Sequence[str]) -> str:
        name = f"NAME{len(self._lines)}"
        excluded = f" & ~({' | '.join(declared)})" if declared else ""
        self._lines.append(f"{name}: /{pattern}/{excluded}")
        return name


def _keys_in(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _keys_in(item)


def _required(schema: Json) -> set[str]:
    required = schema.get("required")
    return set(required) if isinstance(required, list) else set()


def _takes_other_names(schema: Json) -> bool:
    """Only where the schema says so. Given the chance, a small model invents names."""
    composed = {"anyOf", "oneOf", "allOf", "$ref"} & schema.keys()
    return (
        "patternProperties" in schema
        or schema.get("additionalProperties", bool(composed)) is not False
    )


def _resolve(reference: str, root: Json) -> Any:
    """Anything is allowed in place of a reference that leads nowhere."""
    target: Any = root if reference == "#" or reference.startswith("#/") else {}
    for part in unquote(reference).split("/")[1:]:
        key = part.replace("~1", "/").replace("~0", "~")
        target = target.get(key) if isinstance(target, dict) else None
    return target


def _enforceable(kind: str, schema: Json) -> Json:
    if kind != "string":
        bounds = {name: schema[name] for name in _BOUNDS if name in schema}
        return {name: at for name, at in bounds.items() if type(at) is not bool and abs(at) < 1e15}
    if schema.get("format") in ("date", "uuid"):
        return {"format": schema["format"]}
    if schema.get("format") == "date-time":
        return {"pattern": _DATE_TIME}
    kept: Json = {name: schema[name] for name in ("minLength", "maxLength") if name in schema}
    if _PORTABLE_PATTERN.fullmatch(schema.get("pattern", "")):
        kept["pattern"] = schema["pattern"]
    return kept
