"""Rewrites the records of any known form of log as objects with `messages`."""

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

from harness_search.common.errors import BadInput
from harness_search.task.inputs.calls import first_of
from harness_search.task.inputs.cells import as_builtin, is_blank
from harness_search.task.inputs.dialects import is_providers_item, item_type, role_of
from harness_search.task.inputs.exchanges import decoded, exchange_log, replies_in
from harness_search.task.inputs.langfuse import is_langfuse, read_langfuse
from harness_search.task.inputs.messages import messages_in
from harness_search.task.inputs.opentelemetry import is_opentelemetry, read_opentelemetry
from harness_search.task.inputs.record import Columns, Record, fold, listed, no_column
from harness_search.task.inputs.recording import is_recorded

_TRUE = ("true", "1", "1.0", "yes")


def as_logs(records: list[Record], options: Mapping[str, str]) -> list[Record]:
    """Records of no such form stay as they are. One that is left out says why in `dropped`."""
    return [log for one in _as_logs(records, options) for log in _before_providers_items(one)]


def _before_providers_items(record: Record) -> Iterator[Record]:
    """What a provider's own tool found is not in the log, so the turn that used it is left out."""
    messages = [] if record.dropped else messages_in(record.value) or []
    at = next((at for at, one in enumerate(messages) if is_providers_item(one)), None)
    if at is None:
        yield record
        return
    roles, item = list(map(role_of, messages[:at])), f"an item of type `{item_type(messages[at])}`"
    end = max((place for place, role in enumerate(roles) if role == "user"), default=0)
    if record.requests or "assistant" not in roles[:end]:
        yield replace(record, dropped=f"logs with {item}")
        return
    value = copy(record.value) if isinstance(record.value, dict) else {}
    value["messages"] = messages[:end]
    yield replace(record, value=value)
    yield replace(record, dropped=f"ends of logs, from a turn with {item}")


def _as_logs(records: list[Record], options: Mapping[str, str]) -> list[Record]:
    if keep := options.get("keep"):
        records = _kept(records, keep)
    if column := options.get("messages"):
        return [one if one.dropped else _with_messages(one, column) for one in records]
    if "input" in options or "expected" in options:
        return records
    read: Callable[[str, Mapping[str, Any]], Iterator[Record]]
    rows = [one.value for one in records if isinstance(one.value, Mapping)]
    if any(is_langfuse(row) for row in rows if "expected" not in row):
        read = read_langfuse
    elif any(map(is_opentelemetry, rows)):
        read = partial(read_opentelemetry, seen=set())
    else:
        return _without_unanswered(list(map(_as_exchange, records)))

    def logs_in(record: Record) -> Iterator[Record]:
        if isinstance(record.value, Mapping) and not record.dropped:
            return (replace(log, split=record.split) for log in read(record.where, record.value))
        return iter([record])

    return [log for record in records for log in logs_in(record)]


def _without_unanswered(records: list[Record]) -> list[Record]:
    """Among logs, a request that failed or an empty log is no reason to refuse the file."""
    if not any(messages_in(record.value) for record in records):
        return records
    has_requests = any(record.requests for record in records)

    def checked(record: Record) -> Record:
        row = record.value
        if record.requests or record.dropped or not isinstance(row, dict) or "input" in row:
            return record
        if has_requests and isinstance(row.get("request"), Mapping):
            return replace(record, dropped="requests that failed")
        if "messages" in row and row["messages"] in (None, []):
            return replace(record, dropped="logs with no messages")
        return record

    return list(map(checked, records))


def _key(row: object, column: str) -> Any:
    if not isinstance(row, Mapping):
        return None
    return column if column in row else next((k for k in row if fold(k) == fold(column)), None)


def _kept(records: list[Record], column: str) -> list[Record]:
    keys = [_key(record.value, column) for record in records]
    if not any(keys):
        first = records[0]
        found = first.value if isinstance(first.value, Mapping) else ()
        raise no_column(first.where, column, found, "keep")
    return [
        record
        if record.dropped or (key and fold(record.value[key]) in _TRUE)
        else replace(record, dropped=f"logs whose `{column}` is not true or 1")
        for record, key in zip(records, keys, strict=True)
    ]


def _with_messages(record: Record, column: str) -> Record:
    row = record.value if isinstance(record.value, Mapping) else {}
    if (key := _key(row, column)) is None:
        raise no_column(record.where, column, row, "messages")
    if is_blank(value := decoded(as_builtin(row[key], depth=0))) or value == []:
        return replace(record, dropped="logs with no messages")
    if (messages := messages_in(value)) is None:
        raise BadInput(
            f"{record.where}: `{column}` is no list of messages with `role` and `content`; "
            f"name another of {listed(row)}"
        )
    kind = Columns if isinstance(row, Columns) else dict
    others = kind((k, v) for k, v in row.items() if fold(k) not in (fold(column), "input"))
    others["messages"] = messages
    return replace(record, value=others)


def _as_exchange(record: Record) -> Record:
    """A request with its response, side by side or in one object."""
    row = record.value
    if record.requests or record.dropped or not isinstance(row, dict) or "expected" in row:
        return record
    if is_recorded(row):
        return replace(record, requests=1, cut_off=bool(row.get("cut_off")))
    if "run_type" in row and "inputs" in row and "input" not in row:
        raise BadInput(
            f"{record.where}: this is a run from LangSmith, which is not read; write each "
            'conversation as {"messages": [...]}, or use `harness-search proxy --record`'
        )
    response = first_of(row, ("response", "output")) or {"choices": row.get("choices")}
    request = row["request"] if isinstance(row.get("request"), Mapping) else row
    if (replies := replies_in(response)) is None:
        return record
    used = ("request", "response", "output", "choices", "input", "messages", "contents")
    columns = {key: value for key, value in row.items() if key not in used}
    log = exchange_log(record.where, request, replies, columns, response)
    return replace(log, split=record.split)
