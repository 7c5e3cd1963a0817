"""Langfuse's observations: from its tables, its API, blob storage, or a downloaded trace."""

from collections.abc import Iterator, Mapping
from typing import Any

from harness_search.common.data import as_text
from harness_search.task.inputs.calls import first_of
from harness_search.task.inputs.exchanges import decoded, exchange_log, replies_in
from harness_search.task.inputs.parts import as_chat
from harness_search.task.inputs.record import Record

_TYPES = ("GENERATION", "SPAN", "EVENT", "AGENT", "TOOL", "CHAIN", "RETRIEVER", "EMBEDDING")
_SESSION = ("sessionId", "session_id")


def is_langfuse(row: Mapping[str, Any]) -> bool:
    if row.get("type") in _TYPES:
        return first_of(row, ("traceId", "trace_id", "startTime", "start_time")) is not None
    return any(map(is_langfuse, _children(row)))


def read_langfuse(where: str, row: Mapping[str, Any], session: Any = None) -> Iterator[Record]:
    """Each generation is a request. A session is a conversation."""
    trace = row["trace"] if isinstance(row.get("trace"), Mapping) else {}
    session = first_of(row, _SESSION) or first_of(trace, _SESSION) or session
    if children := _children(row):
        for number, child in enumerate(children, 1):
            yield from read_langfuse(f"{where}, observation {number}", child, session)
    elif row.get("type") != "GENERATION":
        yield Record(where, None, dropped="observations other than generations")
    elif row.get("level") == "ERROR":
        yield Record(where, None, dropped="requests that failed")
    else:
        output = as_chat(decoded(row.get("output")))
        replies = replies_in(output)
        if replies is None and output:  # a streamed reply is kept as its text
            replies = [{"role": "assistant", "content": as_text(output)}]
        columns = {"id": row.get("id"), "group": session}
        yield exchange_log(where, as_chat(decoded(row.get("input"))), replies, columns, output)


def as_observation(attributes: Mapping[str, Any]) -> dict[str, Any] | None:
    """Of a span that Langfuse's SDK wrote. None for any other."""
    if not (kind := attributes.get("langfuse.observation.type")):
        return None
    row = {
        key: attributes.get(f"langfuse.observation.{key}") for key in ("input", "output", "level")
    }
    return row | {"type": str(kind).upper(), "sessionId": attributes.get("session.id")}


def _children(row: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    listed = first_of(row, ("observations", "traces", "data"))
    return [one for one in listed if isinstance(one, Mapping)] if isinstance(listed, list) else []
