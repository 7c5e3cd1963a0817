"""The values that a request allows a tool's parameters, beyond what their schemas say."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from harness_search.common.data import Json, as_text

MOST_LISTED = 20


@dataclass(frozen=True)
class Held:
    """With neither values nor texts, the parameter is to be left out."""

    values: tuple[Any, ...] = ()
    texts: tuple[tuple[str, ...], ...] = ()
    """Each as its words and the spaces between them. Any run of them is allowed."""

    def allows(self, value: Any) -> bool:
        text = as_text(value).casefold()
        if any(value == known or text == as_text(known).casefold() for known in self.values):
            return True
        return bool(text) and any(text in "".join(words).casefold() for words in self.texts)

    def listed(self, most: int) -> list[Any] | None:
        """All the values, unless they are more than so many."""
        values = {as_text(value): value for value in self.values}
        for words in self.texts:
            edges = [at for at, word in enumerate(words) if not word.isspace()]
            for place, start in enumerate(edges):
                spans = ("".join(words[start : end + 1]) for end in edges[place : place + most + 1])
                values |= {span: span for span in spans}
                if len(values) > most:
                    return None
        return list(values.values()) if len(values) <= most else None


type Holds = Mapping[str, Mapping[str, Held]]
"""By tool and parameter."""


def with_enums(schema: Json, held: Mapping[str, Held], most: int = MOST_LISTED) -> Json:
    """A tool's parameters, with an `enum` for each that is held to at most so many values."""
    properties = dict(schema.get("properties", {}))
    for name, one in held.items():
        if values := one.listed(most):
            properties[name] = properties[name] | {"enum": values}
        elif values is not None:
            del properties[name]
    return schema | {"properties": properties} if held else schema


def disallowed(arguments: Json, held: Mapping[str, Held]) -> str | None:
    """What to tell a model whose server has let it write another value."""
    for name, value in arguments.items():
        if value is not None and (one := held.get(name)) and not one.allows(value):
            ways = ["copy it from the conversation"] if one.texts else []
            if one.values:
                ways.append(f"use one of {as_text(list(one.values[:MOST_LISTED]))}")
            return (
                f"The call was not made. Check {name}: {', or '.join(ways) or 'leave it out'}. "
                "If it is right as it is, send the call again."
            )
    return None
