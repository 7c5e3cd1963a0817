"""The words of a conversation, and the places where it mentions a value."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from harness_search.common.data import Json, as_text
from harness_search.harness.word_pattern import WORD
from harness_search.models.content import text_of

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9,]{0,24})(?:\.[0-9]{1,20})?")
MOST_CHARS = 4000
"""Of one message."""

type Key = tuple[str, ...]


class Span(NamedTuple):
    start: int
    end: int


class Word(NamedTuple):
    text: str
    role: str
    age: int
    """How many messages came after its own."""
    start: int
    """In its message's text."""


def words_in(text: str) -> list[str]:
    return WORD.findall(text)


def chunks_in(text: str) -> list[str]:
    """Its words, and the spaces between them."""
    return re.findall(rf"{WORD.pattern}|\s+", text)


def number_in(text: str) -> int | float | None:
    """The number that the whole text is. "007" is none."""
    if not _NUMBER.fullmatch(text) or len(words_in(text.removeprefix("-"))) > 1:
        return None
    whole, _, fraction = text.replace(",", "").partition(".")
    return float(f"{whole}.{fraction}") if fraction.strip("0") else int(whole)


def key_of(value: Any) -> Key:
    """Equal for values that differ only in letter case, spacing or how a number is written."""
    return tuple(map(_key, words_in(as_text(value))))


def _key(word: str) -> str:
    number = number_in(word) if word[0].isdigit() else None
    return word.casefold() if number is None else str(number)


def readable(message: Json) -> str:
    """Its text, and the arguments of its calls."""
    calls = (call["function"]["arguments"] for call in message.get("tool_calls") or ())
    text = "\n".join(filter(None, [text_of(message), *calls]))
    return text.encode(errors="replace").decode()  # JSON allows a lone surrogate


@dataclass(frozen=True)
class Passage:
    """The last messages of a conversation, the newest first."""

    texts: Sequence[str]
    words: Sequence[Word]

    @classmethod
    def of(cls, messages: Sequence[Json], most_words: int) -> "Passage":
        texts, words = list[str](), list[Word]()
        for age, message in enumerate(reversed(messages)):
            if len(words) >= most_words:
                break
            texts.append(readable(message)[:MOST_CHARS])
            found = WORD.finditer(texts[-1])
            words += [Word(word[0], message["role"], age, word.start()) for word in found]
        return cls(texts, words[:most_words])

    def within(self, age: int) -> "Passage":
        return Passage(self.texts, [word for word in self.words if word.age <= age])

    @cached_property
    def keys(self) -> Key:
        return tuple(_key(word.text) for word in self.words)

    def text_at(self, span: Span) -> str:
        first, last = self.words[span.start], self.words[span.end - 1]
        return self.texts[first.age][first.start : last.start + len(last.text)]

    def mentions(self, value: Any) -> list[Span]:
        key = key_of(value) if type(value) in (str, int, float) else ()
        starts = (at for at, word in enumerate(self.keys) if key and word == key[0])
        return [
            Span(at, at + len(key))
            for at in starts
            if self.keys[at : at + len(key)] == key
            and self.words[at].age == self.words[at + len(key) - 1].age
        ]
