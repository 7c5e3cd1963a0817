"""The log that `proxy --record` writes: a line for each request, with all its messages so far."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness_search.common.data import Json, digest
from harness_search.common.errors import BadInput
from harness_search.common.limits import MAX_CASE_CHARS, check_count
from harness_search.task.inputs.record import Record

HARNESSED = "replies of a harness or its small model, which may be wrong"


def is_recorded(value: object) -> bool:
    return (
        isinstance(value, dict)
        and value.get("version") == 1
        and value.keys() - {"cut_off", "harnessed"}
        == {"version", "id", "messages", "tools", "model"}
    )


def is_recording(path: Path) -> bool:
    with path.open("rb") as file:
        return is_recorded(_parsed(file.readline(MAX_CASE_CHARS)))


def read_recording(path: Path) -> Iterator[Record]:
    """A line replaces the one that it continues, so memory grows with what is new in the file."""
    kept: dict[int, Record] = {}
    waiting: defaultdict[str, list[int]] = defaultdict(list)
    tool_lists: dict[str, Any] = {}
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            where, value = f"{path}, line {number}", _parsed(line)
            if not line.strip():
                continue
            if value is None and not line.endswith(b"\n"):
                kept[number] = Record(where, None, dropped="last lines that were cut short")
                continue
            if not _is_whole(value):
                raise BadInput(f"{where}: not a line of `proxy --record`; fix or delete it")
            if value.get("harnessed"):
                kept[number] = Record(where, None, dropped=HARNESSED)
                continue
            messages, tools = value["messages"], digest(value.get("tools"))
            value["tools"] = tool_lists.setdefault(tools, value.get("tools"))
            last, requests = len(messages) - 1, 1
            replies = (at for at in reversed(range(last)) if messages[at]["role"] == "assistant")
            if (at := next(replies, None)) and (lines := waiting.get(_key(tools, messages, at))):
                requests += kept.pop(lines.pop()).requests
            cut_off = bool(value.pop("cut_off", False))
            kept[number] = Record(where, value, requests=requests, cut_off=cut_off)
            if not cut_off:  # a line that replaced it would lose the mark
                waiting[_key(tools, messages, last)].append(number)
            check_count(len(kept), str(path))
    return iter(kept.values())


def _parsed(line: bytes) -> Any:
    try:
        return json.loads(line)
    except (ValueError, RecursionError):
        return None


def _is_whole(value: Any) -> bool:
    messages = value.get("messages") if isinstance(value, dict) else None
    if not messages or not isinstance(messages, list) or value.get("version") != 1:
        return False
    return all(isinstance(message, dict) and "role" in message for message in messages)


def _key(tools: str, messages: list[Json], at: int) -> str:
    """A hash of a request, and of the reply to it at `at`."""
    reply = messages[at]
    return digest(tools, messages[:at], reply.get("tool_calls") or reply.get("content"))
