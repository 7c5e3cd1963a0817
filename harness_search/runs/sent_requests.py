"""What a rollout's model was sent, as the journal keeps it for the report.

A request that only adds the model's own steps to the one before is left out, as the trajectory
has those. Of any other, only what differs is kept, and each text once in a run.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import takewhile

from harness_search.common.data import Json, as_text, digest
from harness_search.common.secrets import redact, secrets_in_environment
from harness_search.harness.trajectory import Trajectory
from harness_search.models.content import text_of
from harness_search.models.exchange import Request
from harness_search.runs.conversations import Line, line_of, shortened, store_line
from harness_search.runs.journal import Journal, RolloutKey
from harness_search.runs.roles import FALLBACK, MODEL


@dataclass(frozen=True)
class SentRequest:
    """Its texts are keys for `read_line`."""

    number: int
    role: str
    kept: int
    """It begins with so many messages of the request before."""
    messages: Sequence[str]
    own_steps: int
    """It ends with so many messages that hold the model's own calls and their results."""
    tools: Sequence[str] | None
    """None, like the settings, if they are those of the request before."""
    settings: str | None


def store_requests(
    journal: Journal, key: RolloutKey, sent: Sequence[tuple[str, Request]], done: Trajectory
) -> None:
    """`sent` has each request with its model's role. A judge's and a user's are left out."""
    secrets, results = secrets_in_environment(), {call.text for call in done.calls}

    @cache  # where the examples change at each step, so does the place of every later message
    def store(line: Line) -> str:
        return store_line(journal, (line[0], shortened(redact(line[1], secrets))))

    def is_own(message: Json) -> bool:
        role = message["role"]
        return role == "assistant" or (role == "tool" and text_of(message) in results)

    own = [(role, request) for role, request in sent if role in (key[0], MODEL, FALLBACK)]
    records: list[tuple[object, ...]] = []
    before, role_before = Request(()), None
    for number, (role, request) in enumerate(own, 1):
        pairs = zip(before.messages, request.messages, strict=False)
        kept = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
        new = request.messages[kept:]
        steps = len(list(takewhile(is_own, reversed(new)))) if records else 0
        messages = [store(line_of(one)) for one in new[: len(new) - steps]]
        tools = settings = None
        if not records or request.tools != before.tools:
            tools = [store(_tool(one)) for one in request.tools]
        if (request.settings, request.held) != (before.settings, before.held):
            settings = store(("settings", "\n".join(_settings(request)) or "None."))
        is_longer = role == role_before and kept == len(before.messages)
        if messages or tools is not None or settings or not is_longer:
            records.append((number, role, kept, messages, steps, tools, settings))
        before, role_before = request, role
    journal.set_note(_note(key), records)


def read_requests(journal: Journal, key: RolloutKey) -> list[SentRequest] | None:
    """None if they were not stored, as by the first release."""
    records = journal.note(_note(key))
    return None if records is None else [SentRequest(*record) for record in records]


def _note(key: RolloutKey) -> str:
    return f"sent/{digest(key)[:16]}"


def _tool(tool: Json) -> Line:
    function = tool.get("function", tool)
    parts = function.get("description"), as_text(function.get("parameters") or "")
    return function.get("name", ""), "\n".join(filter(None, parts))


def _settings(request: Request) -> Iterator[str]:
    yield from (f"{name}: {as_text(value)}" for name, value in request.settings.items())
    for tool, parameters in request.held.items():
        for name, held in parameters.items():
            ways = [*map(as_text, held.values), *["words of the conversation"] * bool(held.texts)]
            yield f"{tool}.{name} may be: {', '.join(ways) or 'left out'}"
