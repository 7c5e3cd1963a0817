"""Where the solved calls of a tool took each parameter's values from."""

import json
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from harness_search.common.data import Json
from harness_search.harness.fitted.tagger import LONGEST_LIMIT, Tags
from harness_search.harness.fitted.words import Key, Passage, Span, key_of, number_in

FEWEST_COPIED = 8
"""Different values, all from the conversation, that show a parameter to be copied."""
FEWEST_USES = 20
"""Uses that show it where the values recur, or show that they are a closed set."""
FEWEST_NUMBERS = 5
MOST_VALUES = 50

TAGGED, UNKNOWN = "tagged", "unknown"
"""The origins of an argument, besides a known value, which goes by its JSON. `TAGGED` is a span
of the conversation or no argument at all, and only a model can write an `UNKNOWN` one."""

_SPELLINGS: tuple[Callable[[str], str], ...] = (
    str,
    lambda text: text if number_in(text) is None else text.replace(",", ""),
    lambda text: text if (number := number_in(text)) is None else str(number),
    str.lower,
    str.upper,
)


@dataclass(frozen=True)
class SolvedCall:
    arguments: Json
    passage: Passage
    tags: Tags

    @classmethod
    def of(cls, arguments: Json, passage: Passage) -> "SolvedCall":
        """Each value gets its newest mention that no longer or earlier argument has taken."""
        tags, used = dict[str, Span](), set[int]()
        for name, value in sorted(arguments.items(), key=lambda item: -len(key_of(item[1]))):
            free = (span for span in passage.mentions(value) if used.isdisjoint(range(*span)))
            if (span := next(free, None)) and span.end - span.start <= LONGEST_LIMIT:
                tags[name] = span
                used.update(range(*span))
        return cls(arguments, passage, tags)


class Parameter:
    def __init__(self, name: str, calls: Sequence[SolvedCall]) -> None:
        given = [call for call in calls if name in call.arguments]
        counts = Counter(_as_json(call.arguments[name]) for call in given)
        recurring = {value for value, count in counts.most_common(MOST_VALUES) if count > 1}
        copies = [
            (call.passage.text_at(call.tags[name]), call.arguments[name])
            for call in given
            if name in call.tags
        ]
        # A value that is mostly chosen without being named, such as a priority, is not tagged.
        self.is_tagged = 2 * len(copies) >= len(given) or (bool(copies) and not recurring)
        self.origins = [self._origin(name, call, recurring) for call in calls]
        """Of each call."""
        self.values = [json.loads(value) for value in sorted(recurring)]
        is_enough = len(given) >= FEWEST_USES
        self.is_closed = is_enough and len(counts) > 1 and counts.keys() == recurring
        self.is_copied = len(copies) == len(given) and (is_enough or len(counts) >= FEWEST_COPIED)
        is_text = [isinstance(value, str) for _, value in copies]
        self._is_text = any(is_text)
        self.is_number = all(number_in(text) is not None for text, _ in copies) and (
            len(copies) >= FEWEST_NUMBERS or not all(is_text)
        )
        self._spell = max(_SPELLINGS, key=lambda way: sum(way(t) == v for t, v in copies))
        self._known: dict[Key, Any] = {key_of(value): value for value in self.values}

    def _origin(self, name: str, call: SolvedCall, recurring: set[str]) -> str:
        if name not in call.arguments or (self.is_tagged and name in call.tags):
            return TAGGED
        return value if (value := _as_json(call.arguments[name])) in recurring else UNKNOWN

    def read(self, text: str, choices: Sequence[Any] = ()) -> Any:
        """The value that a span stands for, or None. `choices` are its schema's, if any."""
        if choices:
            key = key_of(text)
            return next((choice for choice in choices if key_of(choice) == key), None)
        if self.is_number and number_in(text) is None:
            return None
        if not self._is_text:
            return number_in(text)
        spelt = self._spell(text)
        return self._known.get(key_of(text), spelt) if self.is_closed else spelt


def _as_json(value: Any) -> str:
    return json.dumps(value, sort_keys=True)
