"""Notices a server that cuts prompts to fit its context and answers as if it had not.

Ollama drops the oldest messages but the system's, and then cuts what is still too long. The only
sign is a count of prompt tokens that is too low for the text. Two harmless servers also count too
few: a stand-in reports a constant, and some count only what they had not cached.
"""

import json
import re
import threading
from collections.abc import Sequence
from dataclasses import dataclass

from harness_search.common.data import Json
from harness_search.models.content import media_of, text_of
from harness_search.models.exchange import Request

SMALLEST_CONTEXT = 2048
EDGE_TOKENS = 8
"""Of one long message Ollama keeps a whole context or half of one, give or take a few tokens."""
LOOSE_CHARS_PER_TOKEN = 6
"""Ordinary text has two to five."""
LOOSEST_CHARS_PER_TOKEN = 10
"""Hardly any text has more."""
TURN_TOKENS = 32
"""The most that a template adds to a message."""
FULL_COUNTS = 8
"""A server that leaves out what it has cached would have done so within this many calls."""
MAX_PREFIXES_KEPT = 4096
_RUN = re.compile(r"(\W)\1+")  # padding and rules take hardly any tokens
_DENSE = re.compile(r"[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]")  # CJK: a token holds one or two


@dataclass(frozen=True, slots=True)
class _Prefix:
    """The start of a conversation."""

    chars: int
    fewest_tokens: float


class TruncationWatch:
    def __init__(self) -> None:
        self._prefixes: dict[int, _Prefix] = {}
        self._first_count: int | None = None
        self._counts_vary = self._counts_part = False
        self._largest = self._full_counts = 0
        self._chars_per_token = float(LOOSE_CHARS_PER_TOKEN)
        """Of the densest prompt so far."""
        self._lock = threading.Lock()

    def is_cut(self, request: Request, tokens: int) -> bool:
        """Reads the newest messages only, but for a conversation's first call or a suspect one."""
        if any(map(media_of, request.messages)):  # the count then says nothing of the text
            return False
        with self._lock:
            self._largest = max(self._largest, tokens)
            self._counts_vary |= self._first_count not in (None, tokens)
            is_constant = self._first_count is not None and not self._counts_vary
            self._first_count = self._first_count or tokens
            messages = request.messages
            at_edge = tokens > 512 and (tokens + EDGE_TOKENS) % 1024 <= 2 * EDGE_TOKENS
            if self._counts_part:  # even so, the last message is new to it
                return at_edge and self._cannot_hold(messages[-1:], tokens)
            is_cut = self._is_too_low(request, tokens) and (
                (at_edge and self._cannot_hold(messages, tokens))
                or (not is_constant and self._fits_truncation(request, tokens))
            )
            self._counts_vary |= is_cut  # the other calls in flight may have the same count
            return is_cut

    def _is_too_low(self, request: Request, tokens: int) -> bool:
        """For its text, or beside an earlier prompt that began in the same way."""
        messages = request.messages
        frame = request.as_json[1], repr(request.settings.get("response_format"))
        texts = tuple(map(_texts, messages))  # strings keep their hashes
        # At a user's turn, templates drop earlier reasoning, so the count may rightly fall.
        continues = messages[-1]["role"] == "tool"
        start = _last_turn(messages) if continues else len(messages) - 1
        earlier = hash((frame, continues, texts[:start]))
        before = self._prefixes.get(earlier) or _Prefix(_chars(messages[:start]), 0)
        # Some templates drop the text beside a call.
        added = _chars([message for message in messages[start:] if message["role"] != "assistant"])
        chars = before.chars + added
        fewest = before.fewest_tokens + added / (LOOSE_CHARS_PER_TOKEN + 1)
        if not continues:
            most_in_last = len(text_of(messages[-1]).encode(errors="replace"))
            shared = max(before.fewest_tokens, tokens - most_in_last)
            self._keep(earlier, _Prefix(before.chars, shared))
        self._keep(hash((frame, True, texts)), _Prefix(chars, max(tokens, fewest)))
        if tokens + EDGE_TOKENS < chars / LOOSE_CHARS_PER_TOKEN or (
            tokens < fewest and fewest - tokens > _slack(messages, tokens)
        ):
            return True
        self._full_counts += bool(before.fewest_tokens)
        if not before.fewest_tokens or added > chars / 2:
            ratio = (chars + _tool_chars(request)) / max(tokens, 1)
            self._chars_per_token = min(self._chars_per_token, ratio)
        return False

    def _keep(self, key: int, prefix: _Prefix) -> None:
        self._prefixes[key] = prefix
        if len(self._prefixes) > MAX_PREFIXES_KEPT:
            del self._prefixes[next(iter(self._prefixes))]

    def _fits_truncation(self, request: Request, tokens: int) -> bool:
        """Whether a full context explains a low count, as against a cache."""
        *earlier, last = messages = request.messages
        system = [message for message in earlier if message["role"] == "system"]
        context = max(SMALLEST_CONTEXT, self._largest)
        if _chars([*system, last]) > tokens * LOOSEST_CHARS_PER_TOKEN:
            # These two are never dropped, so the text was cut to a context or half of one.
            was_cut = 2 * (tokens + EDGE_TOKENS) >= context
            self._counts_part = not was_cut
            # Where every prompt is cut, the count is a constant, but as large as a context.
            return was_cut and (self._counts_vary or tokens >= SMALLEST_CONTEXT)
        sizes = [_size(message) for message in earlier if message["role"] != "system"]
        if not sizes:
            return False
        if tokens + max(sizes) + TURN_TOKENS < context:  # any one more would have fitted
            self._counts_part = _chars(messages) > tokens * LOOSEST_CHARS_PER_TOKEN or (
                tokens <= sum(map(_size, messages[_last_turn(messages) :])) + TURN_TOKENS
            )
            return False
        if self._full_counts >= FULL_COUNTS:
            return True
        # A cache would hold the system prompt and the tools. Truncation would keep them.
        new = messages[_last_turn(messages) :] if last["role"] == "tool" else [last]
        halfway = _chars(new) + (_chars(system) + _tool_chars(request)) / 2
        return tokens > halfway / self._chars_per_token

    def _cannot_hold(self, messages: Sequence[Json], tokens: int) -> bool:
        chars = _chars(messages)
        return chars > tokens * LOOSE_CHARS_PER_TOKEN and chars > self._largest * 3


def _slack(messages: Sequence[Json], tokens: int) -> float:
    """The servers behind one gateway count differently. Most contexts are a power of two."""
    room = (1 << (tokens - 1).bit_length()) - tokens
    is_full = any(_size(message) / 2 > room for message in messages)
    return EDGE_TOKENS + tokens * (0.02 if is_full else 0.1)


def _texts(message: Json) -> tuple[str | None, ...]:
    calls = (call["function"]["arguments"] for call in message.get("tool_calls") or ())
    return text_of(message), message.get("reasoning_content"), *calls


def _last_turn(messages: Sequence[Json]) -> int:
    """Where the assistant last spoke."""
    return next((at for at in range(len(messages))[::-1] if messages[at]["role"] == "assistant"), 0)


def _chars(messages: Sequence[Json]) -> int:
    """The length of the text, as if it were English."""
    texts = (_RUN.sub(r"\1", text_of(message)) for message in messages)
    return sum(len(text if text.isascii() else _DENSE.sub("...", text)) for text in texts)


def _size(message: Json) -> int:
    """No tokenizer makes more tokens than this of a message."""
    return len(json.dumps(message))


def _tool_chars(request: Request) -> int:
    return len(json.dumps(request.tools)) if request.tools else 0
