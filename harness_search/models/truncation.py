"""Notices a server that cuts prompts to fit its context and answers as if it had not.

The only sign is too low a count of prompt tokens. But some servers count only what they had not
cached, and stand-ins report a constant, so a low count matters only at the edge of a context.
"""

import json
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import repeat

from harness_search.core.data import Json
from harness_search.models.exchange import Request

SMALLEST_CONTEXT = 2048
EDGE_TOKENS = 8
"""Ollama keeps a whole context or half of one, give or take a few tokens."""
LOOSE_CHARS_PER_TOKEN = 6
"""Ordinary text has two to five."""
LOOSEST_CHARS_PER_TOKEN = 16
MAX_STEPS_KEPT = 4096
_RUN = re.compile(r"(\W)\1+")  # padding and rules take hardly any tokens


@dataclass(frozen=True, slots=True)
class _Step:
    """Where a conversation stands."""

    tokens: int
    """The count when it last kept up with the text."""
    has_grown: bool = False
    chars_since: int = 0


class TruncationWatch:
    def __init__(self) -> None:
        self._steps: dict[int, _Step] = {}
        self._largest = 0
        self._counts_part = False
        self._lock = threading.Lock()

    def is_cut(self, request: Request, tokens: int) -> bool:
        """Reads the newest messages only, but for a conversation's first call or a suspect one."""
        messages = request.messages
        turn = len(messages) - 1
        while turn > 0 and messages[turn]["role"] != "assistant":
            turn -= 1
        with self._lock:
            self._largest = max(self._largest, tokens)
            at_edge = tokens > 512 and (tokens + EDGE_TOKENS) % 1024 <= 2 * EDGE_TOKENS
            if self._counts_part:  # even so, the last message is new to it
                return at_edge and self._cannot_hold(messages[-1:], tokens)
            if at_edge and self._cannot_hold(messages, tokens):
                return True
            tools = tuple(tool["function"]["name"] for tool in request.tools)
            texts = tuple(map(dict.get, messages, repeat("content")))  # strings keep their hashes
            before = self._steps.get(hash((tools, texts[:turn])))
            step = _Step(tokens)
            # At a user's turn, templates drop earlier reasoning, so the count may rightly fall.
            if before and messages[-1]["role"] == "tool":
                added = before.chars_since + _chars(messages[turn:])
                if tokens - before.tokens > added / LOOSEST_CHARS_PER_TOKEN:
                    step = _Step(tokens, has_grown=True)
                elif not at_edge and tokens <= len(json.dumps(messages[turn:])):
                    self._counts_part = tokens <= before.tokens
                elif before.has_grown and self._has_outgrown_context(before.tokens, added):
                    return True
                else:
                    step = replace(before, chars_since=added)
            elif not before and _chars(messages) > tokens * LOOSEST_CHARS_PER_TOKEN:
                self._counts_part = True
            self._steps[hash((tools, texts))] = step
            if len(self._steps) > MAX_STEPS_KEPT:
                del self._steps[next(iter(self._steps))]
            return False

    def _cannot_hold(self, messages: Sequence[Json], tokens: int) -> bool:
        chars = _chars(messages)
        return chars > tokens * LOOSE_CHARS_PER_TOKEN and chars > self._largest * 3

    def _has_outgrown_context(self, tokens: int, chars_since: int) -> bool:
        """Where old messages are dropped, the count stalls just below a power of two."""
        context = max(SMALLEST_CONTEXT, 1 << (self._largest - 1).bit_length())
        return chars_since >= max(1000, tokens / 4) and tokens + chars_since / 2 > context


def _chars(messages: Sequence[Json]) -> int:
    return sum(len(_RUN.sub(r"\1", message.get("content") or "")) for message in messages)
