"""Reads and writes the agent's messages, which are in OpenAI's chat format.

A tool's message may also have `is_error` and `is_json`, where the agent knows them.
"""

import json
import re
import secrets
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache

from harness_search.common.data import Json, as_text, digest
from harness_search.harness.step.agent_tools import Made, ToolCall, ToolResult
from harness_search.models.content import media_of as media_of
from harness_search.models.content import text_of as text_of
from harness_search.models.exchange import tool_call

SYSTEM_ROLES = ("system", "developer")
_INTERNAL = "call_hs_"
"""Begins the id of a call that the model did not make itself."""
_OURS = re.compile(r"call_(hs_(\w{7}_)?)?[0-9a-f]{24}")


def with_text(message: Json, added: Sequence[str]) -> Json:
    """The message with further paragraphs."""
    if not added:
        return message
    if isinstance(content := message.get("content") or "", str):
        return message | {"content": "\n\n".join([content, *added])}
    return message | {"content": [*content, *({"type": "text", "text": text} for text in added)]}


def parse_arguments(raw: str) -> Json | None:
    try:
        arguments = json.loads(raw or "{}", strict=False)
    except (ValueError, RecursionError):
        return None
    return arguments if isinstance(arguments, dict) else None


def calls_message(calls: Sequence[ToolCall], text: str, caller: str) -> Json:
    """The ids are new, so that they tell conversations apart whatever ids the model wrote."""
    written = []
    for call in calls:
        prefix = _prefix(caller) if call.is_internal else "call_"
        written.append(
            tool_call(prefix + secrets.token_hex(12), call.name, as_text(call.arguments))
        )
    return {"role": "assistant", "content": text or None, "tool_calls": written}


def caller_of(written: Json, names: Iterable[str]) -> str:
    """Which of these generated tools and sub-agents made the call, if any."""
    return next((name for name in names if written["id"].startswith(_prefix(name))), "")


@lru_cache(maxsize=1024)
def _prefix(caller: str) -> str:
    return f"{_INTERNAL}{digest(caller)[:7]}_"  # OpenAI takes ids of up to 40 characters


def with_stable_id(written: Json, *place: int) -> Json:
    """A call as the model is shown it. Our random ids would defeat every cache."""
    if not _OURS.fullmatch(written["id"]):
        return written
    return written | {"id": digest("call", *place)[:9]}  # Mistral wants nine letters or digits


def read_call(written: Json) -> ToolCall:
    function = written["function"]
    arguments = parse_arguments(function["arguments"]) or {}
    return ToolCall(function["name"], arguments, written["id"].startswith(_INTERNAL))


def result_message(call_id: str, result: ToolResult) -> Json:
    message = {"role": "tool", "tool_call_id": call_id, "content": result.text}
    return message | {"is_error": result.is_error, "is_json": result.is_json}


def calls_with_results(messages: Sequence[Json], at: int) -> Iterator[tuple[Json, Made]]:
    """For each call of the assistant's message `at`: as it is written, and as it was made."""
    results, following = {}, at + 1
    while following < len(messages) and messages[following]["role"] == "tool":
        results[messages[following]["tool_call_id"]] = _read_result(messages[following])
        following += 1
    for written in messages[at].get("tool_calls") or ():
        result = results.get(written["id"]) or ToolResult.error("The call gave no result.")
        yield written, (read_call(written), result)


def _read_result(message: Json) -> ToolResult:
    text = text_of(message)
    is_error = message.get("is_error", text[:5].lower() == "error")
    return ToolResult(text, is_error, message.get("is_json", False), media_of(message))
