"""Spans and events in OpenTelemetry's GenAI conventions, as OTLP JSON or as an SDK prints them."""

from collections.abc import Iterator, Mapping
from typing import Any

from harness_search.common.data import Json, digest
from harness_search.common.errors import BadInput
from harness_search.task.inputs.calls import first_of
from harness_search.task.inputs.exchanges import decoded, exchange_log
from harness_search.task.inputs.langfuse import as_observation, read_langfuse
from harness_search.task.inputs.parts import as_chat, chat_parts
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


def read_opentelemetry(where: str, row: Mapping[str, Any], seen: set[str]) -> Iterator[Record]:
    """`seen` gathers the requests of a file, as one may be on both a span and its event."""
    if children := _children(row):
        for number, child in enumerate(children, 1):
            place = f"{where}, span {number}" if "attributes" in child else where
            yield from read_opentelemetry(place, child, seen)
        return
    found = _attributes(row)
    for event in row.get("events") or ():  # the messages may be on an event of the span
        found = _attributes(event) | found
    if _INPUT not in found and (observation := as_observation(found)):
        yield from read_langfuse(where, observation)
        return
    if first_of(row, ("eventName", "event_name")) == "gen_ai.choice" or (
        found.get("event.name") == "gen_ai.choice"
    ):
        raise BadInput(
            f"{where}: this event follows the GenAI conventions before version 1.37, which are not "
            "read; record with OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental and "
            "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only"
        )
    if _INPUT not in found or found.get("gen_ai.operation.name") not in _OPERATIONS:
        _refuse_other_conventions(where, found)
        yield Record(where, None, dropped=f"spans other than a model's requests with `{_INPUT}`")
        return
    request = {
        "messages": as_chat(decoded(found[_INPUT])),
        "system": chat_parts(decoded(found.get("gen_ai.system_instructions"))),
        "tools": decoded(found.get("gen_ai.tool.definitions")),
    }
    choices = as_chat(decoded(found.get("gen_ai.output.messages")))
    replies = choices[:1] if isinstance(choices, list) else None
    context = row["context"] if isinstance(row.get("context"), Mapping) else row
    if span := first_of(context, ("spanId", "span_id")):
        if (key := digest(span, request["messages"], replies)) in seen:
            return
        seen.add(key)
    columns = {"group": found.get("gen_ai.conversation.id")}
    yield exchange_log(where, request, replies, columns, replies)


def _refuse_other_conventions(where: str, attributes: Json) -> None:
    for start, name in _OTHER_CONVENTIONS.items():
        if any(key == start or key.startswith(f"{start}.0.") for key in attributes):
            raise BadInput(
                f"{where}: this span follows {name}, which are not read; export spans with "
                f"`{_INPUT}`, or record the agent with `harness-search proxy --record`"
            )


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
