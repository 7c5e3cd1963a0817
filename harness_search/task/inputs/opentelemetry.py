"""Spans and events in OpenTelemetry's GenAI conventions, as OTLP JSON or as an SDK prints them."""

from collections.abc import Iterator, Mapping
from typing import Any

from harness_search.common.data import Json
from harness_search.common.errors import BadInput
from harness_search.task.inputs.calls import first_of
from harness_search.task.inputs.exchanges import decoded, exchange_log
from harness_search.task.inputs.record import Record

_LEVELS = ("resourceSpans", "scopeSpans", "spans", "resourceLogs", "scopeLogs", "logRecords")
_INPUT = "gen_ai.input.messages"
_OPERATIONS = (None, "chat", "generate_content", "text_completion")
_OTHER_CONVENTIONS = {
    "gen_ai.prompt": "the GenAI conventions before version 1.37 (`gen_ai.prompt`)",
    "llm.input_messages": "OpenInference's conventions (`llm.input_messages`)",
}


def is_opentelemetry(row: Mapping[str, Any]) -> bool:
    if "input" in row or "messages" in row:
        return False
    if "attributes" in row and first_of(row, ("spanId", "span_id", "context")):
        return True
    return _INPUT in _attributes(row) or any(map(is_opentelemetry, _children(row)))


def read_opentelemetry(where: str, row: Mapping[str, Any]) -> Iterator[Record]:
    if children := _children(row):
        for number, child in enumerate(children, 1):
            place = f"{where}, span {number}" if "attributes" in child else where
            yield from read_opentelemetry(place, child)
        return
    found = _attributes(row)
    for event in row.get("events") or ():  # the messages may be on an event of the span
        found = _attributes(event) | found
    if _INPUT not in found or found.get("gen_ai.operation.name") not in _OPERATIONS:
        _refuse_other_conventions(where, found)
        yield Record(where, None, dropped=f"spans other than a model's requests with `{_INPUT}`")
        return
    request = {
        "messages": as_chat(decoded(found[_INPUT])),
        "system": _parts(decoded(found.get("gen_ai.system_instructions"))),
        "tools": decoded(found.get("gen_ai.tool.definitions")),
    }
    choices = as_chat(decoded(found.get("gen_ai.output.messages")))
    replies = choices[:1] if isinstance(choices, list) else None
    yield exchange_log(where, request, replies, {"group": found.get("gen_ai.conversation.id")})


def _refuse_other_conventions(where: str, attributes: Json) -> None:
    for start, name in _OTHER_CONVENTIONS.items():
        if any(key == start or key.startswith(f"{start}.0.") for key in attributes):
            raise BadInput(
                f"{where}: this span follows {name}, which are not read; export spans with "
                f"`{_INPUT}`, or record the agent with `harness-search proxy --record`"
            )


def as_chat(messages: Any) -> Any:
    """Messages with their `parts` in forms that providers use. Any other value stays as it is."""
    if not isinstance(messages, list):
        return messages
    return [
        {**one, "parts": _parts(one["parts"])} if isinstance(one, dict) and "parts" in one else one
        for one in messages
    ]


def _parts(parts: Any) -> Any:
    return list(map(_part, parts)) if isinstance(parts, list) else parts


def _part(part: Any) -> Any:
    match part:
        case {"type": "text", "content": text}:
            return {"type": "text", "text": text}
        case {"type": "tool_call_response"}:
            return {**part, "type": "tool_result"}
        case {"type": "uri", "modality": "image", "uri": url}:
            return {"type": "image_url", "image_url": url}
        case {"type": "blob", "modality": "image", "mime_type": kind, "content": data}:
            return {"type": "image_url", "image_url": f"data:{kind};base64,{data}"}
    return part


def _children(row: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    listed = first_of(row, _LEVELS)
    return [one for one in listed if isinstance(one, Mapping)] if isinstance(listed, list) else []


def _attributes(row: Mapping[str, Any]) -> Json:
    listed = row.get("attributes", row)
    if isinstance(listed, list):
        pairs = (pair for pair in listed if isinstance(pair, Mapping) and "key" in pair)
        return {str(pair["key"]): _value(pair.get("value")) for pair in pairs}
    return dict(listed) if isinstance(listed, Mapping) else {}


def _value(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    match value:
        case {"arrayValue": array}:
            return list(map(_value, array.get("values", ())))
        case {"kvlistValue": members}:
            return _attributes({"attributes": members.get("values", [])})
        case {"intValue": number}:
            return int(number)
        case dict():
            return next(iter(value.values()), None)
    return value
