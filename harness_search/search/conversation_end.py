"""Cuts a conversation to a short end that still shows where a call's arguments came from."""

import re
from collections.abc import Iterable, Sequence

from harness_search.common.data import Json, as_text
from harness_search.harness.examples import ExampleCall
from harness_search.harness.step.hooks import trim
from harness_search.harness.step.messages import text_of
from harness_search.search.conversations import lines
from harness_search.task.labels import leaves

MAX_EARLIER_TURNS = 5
LAST_CALLS = 3
"""So many of the assistant's messages with calls are always kept."""
MAX_CHARS = {"user": 2000, "assistant": 1000, "tool": 600}
CHARS_AROUND_VALUE = 40

type _Block = list[Json]
"""A user's or an assistant's message, with the results of its calls."""


def conversation_end(messages: Sequence[Json], calls: Sequence[ExampleCall]) -> tuple[Json, ...]:
    """The present turn, the one before it, and any further back that an argument comes from.

    It begins with a user's message, and is empty if there is none.
    """
    blocks = _blocks(messages)
    starts = [at for at, block in enumerate(blocks) if block[0]["role"] == "user"]
    if not starts:
        return ()
    values = sorted({as_text(value) for call in calls for _, value in leaves(call.arguments)})
    earliest = starts[-1 - MAX_EARLIER_TURNS :][0]
    texts = {
        at: "\n".join(lines(blocks[at])).casefold()
        for at in (reversed(range(earliest, len(blocks))) if values else ())
    }
    found = (next((at for at in texts if value.casefold() in texts[at]), None) for value in values)
    sources = {at for at in found if at is not None}
    start = max(at for at in starts if at <= min({*sources, starts[-2:][0]}))
    calling = [at for at in range(start, len(blocks)) if blocks[at][0].get("tool_calls")]
    dropped = set(calling[:-LAST_CALLS]) - sources
    kept = (blocks[at] for at in range(start, len(blocks)) if at not in dropped)
    return tuple(_shortened(message, values) for block in kept for message in block)


def _blocks(messages: Iterable[Json]) -> list[_Block]:
    blocks: list[_Block] = []
    for message in messages:
        if message["role"] in ("user", "assistant"):
            blocks.append([message])
        elif message["role"] == "tool" and blocks:
            blocks[-1].append(message)
    return blocks


def _shortened(message: Json, values: Sequence[str]) -> Json:
    """Without images and reasoning. Values in the part that is cut out are quoted after it."""
    whole = text_of(message)
    text = trim(whole, MAX_CHARS[message["role"]])
    for value in values if text != whole else ():
        found = re.search(re.escape(value), whole, re.IGNORECASE)
        if found and found[0] not in text:
            start, end = found.start() - CHARS_AROUND_VALUE, found.end() + CHARS_AROUND_VALUE
            text += f"\n... {whole[max(start, 0) : end]} ..."
    kept = {key: message[key] for key in ("role", "tool_calls", "tool_call_id") if message.get(key)}
    return kept | {"content": text}
