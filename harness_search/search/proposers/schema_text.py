"""A JSON schema as a signature, in a fraction of its bytes."""

import json
from typing import Any

from pydantic import TypeAdapter

from harness_search.common.data import Json
from harness_search.common.errors import one_line

TAGS = ("op", "kind")
FOR_THE_SEARCH = ("written", "context")
"""Fields that the search fills in."""
_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}


def fields(schema: Json) -> str:
    """Such as `name:str, count=4, tools?:[str]`."""
    required, written = schema.get("required", ()), []
    for name, field in schema.get("properties", {}).items():
        default = field.get("default") if isinstance(field, dict) else None
        if isinstance(default, int | float):
            written.append(f"{name}={json.dumps(default)}")
        else:
            written.append(
                f"{name}{'' if name in required else '?'}:{_type(field, name in required)}"
            )
    return ", ".join(written)


def union_text(union: Any) -> str:
    """A line for each member of a tagged union, then one for each model that they name."""
    lines: dict[str, str] = {}
    others = []
    for name, model in TypeAdapter(union).json_schema()["$defs"].items():
        properties = model.get("properties", {})
        tag = next((t for t in TAGS if "const" in properties.get(t, {})), None)
        own = {k: v for k, v in properties.items() if k != tag and k not in FOR_THE_SEARCH}
        signature = fields(model | {"properties": own})
        if tag == TAGS[0]:
            lines[name] = f"{properties[tag]['const']}({signature}) {_summary(model)}"
        elif tag:
            others.append(f"{tag} {properties[tag]['const']}({signature})")
        elif properties:
            others.append(f"{name}({signature})")
    return "\n".join([*lines.values(), "", *sorted(others)])


def _summary(model: Json) -> str:
    return one_line(model.get("description", "").partition("\n\n")[0])


def _type(schema: Json | bool, with_null: bool = True) -> str:
    if not isinstance(schema, dict):
        return "any"
    if "$ref" in schema:
        return str(schema["$ref"]).rpartition("/")[2]
    if choices := schema.get("enum"):
        return "|".join(json.dumps(choice, ensure_ascii=False) for choice in choices)
    if members := schema.get("anyOf") or schema.get("oneOf"):
        return "|".join(one for one in map(_type, members) if with_null or one != "null")
    kind = schema.get("type", "any")
    if kind == "array":
        return f"[{_type(schema.get('items', {}))}]"
    if kind == "object":
        return f"{{{fields(schema)}}}"
    return "|".join(_TYPES.get(one, one) for one in ([kind] if isinstance(kind, str) else kind))
