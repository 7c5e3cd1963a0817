"""Suggests the arguments of a call, and holds a model's to the conversation."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

from harness_search.common.data import Json, as_text
from harness_search.common.json_schema import violation
from harness_search.harness.bank import Bank
from harness_search.harness.fitted.cache import fitted
from harness_search.harness.fitted.parameters import TAGGED, UNKNOWN, Parameter
from harness_search.harness.fitted.solved_tools import MOST_WORDS, SolvedTool, fit_tools
from harness_search.harness.fitted.tagger import BEAM
from harness_search.harness.fitted.words import Passage, Span, chunks_in, number_in, readable
from harness_search.harness.fitted_settings import Arguments
from harness_search.models.held import Held
from harness_search.tools.toolset import ToolSpec

FEWEST_CALLS = 3
MOST_TRIED = 10
"""Suggestions, for one that fits the schema."""
MOST_HELD_CHARS = 20_000
LIKELY = 0.5
_OWN_RULES = {"enum", "const", "format", "pattern", "$ref", "anyOf", "oneOf", "allOf"}
"""A parameter whose schema has one of these is held only by a shortlist."""

type Suggestion = tuple[Json, float]


class FittedArguments:
    def __init__(self, tools: Mapping[str, SolvedTool], settings: Arguments) -> None:
        self._tools, self._settings = tools, settings

    @classmethod
    def of(cls, bank: Bank, settings: Arguments) -> Self:
        penalty = settings.penalty
        return cls(fitted((cls, bank.hash, penalty), lambda: fit_tools(bank, penalty)), settings)

    def suggestion(self, tool: ToolSpec, messages: Sequence[Json]) -> Suggestion:
        """The likeliest arguments, and their probability. It is 0 where only a model will do."""
        solved = self._tools.get(tool.name)
        if solved is None or not solved.comes_alone:
            return {}, 0.0
        if not tool.parameters.get("properties") and not solved.parameters:
            return {}, 1.0
        if len(solved.calls) < FEWEST_CALLS:
            return {}, 0.0
        passage = Passage.of(messages, MOST_WORDS)
        for given, probability in self._ranked(tool, passage, messages)[:MOST_TRIED]:
            values = given | {name: None for name in solved.nulls if name not in given}
            if not violation(tool.parameters, values, formats=True):
                if _overlooks_choice(tool, solved, passage, values):
                    return values, 0.0
                return values, probability * len(solved.calls) / (len(solved.calls) + 1)
        return {}, 0.0

    def likeliest(self, tool: ToolSpec, messages: Sequence[Json]) -> list[Suggestion]:
        """All that it considers, for a proposer to read."""
        if tool.name not in self._tools:
            return []
        return self._ranked(tool, Passage.of(messages, MOST_WORDS), messages)

    def is_sure(self, probability: float) -> bool:
        least = self._settings.decide_above
        return least is not None and probability > 0 and probability >= least

    def held(self, tool: ToolSpec, messages: Sequence[Json]) -> dict[str, Held]:
        """The values that this conversation allows, for each parameter that is not free."""
        solved, shortlist = self._tools.get(tool.name), self._settings.shortlist
        if solved is None or len(solved.calls) < FEWEST_CALLS:
            return {}
        texts = list(filter(None, map(readable, messages)))
        ranked = self._ranked(tool, Passage.of(messages, MOST_WORDS), messages)
        held = {}
        for name, schema in _properties(tool).items():
            parameter = solved.parameters.get(name)
            if not parameter or not (parameter.is_copied or parameter.is_closed):
                continue
            chances = defaultdict[str, float](float)
            for values, probability in ranked:
                if name in values:
                    chances[json.dumps(values[name])] += probability
            # The value may be there in a form that no solved call shows, such as "three hundred".
            whole = tool.parameters["properties"][name]
            may_be_null = not violation(whole, None)
            is_required = name in tool.parameters.get("required", ()) and not may_be_null
            is_needed = is_required or parameter.is_number
            if (is_needed or not parameter.is_copied) and sum(chances.values()) < LIKELY:
                continue
            if shortlist:
                likeliest = sorted(chances, key=lambda value: -chances[value])[:shortlist]
                one = Held(tuple(map(json.loads, likeliest)))
            elif sum(map(len, texts)) <= MOST_HELD_CHARS and not schema.keys() & _OWN_RULES:
                one = _allowed(parameter, [*map(json.loads, chances)], texts)
            else:
                continue
            if _fits(one, schema):
                held[name] = Held((*one.values, None), one.texts) if may_be_null else one
        return held

    def _ranked(
        self, tool: ToolSpec, passage: Passage, messages: Sequence[Json]
    ) -> list[Suggestion]:
        """The likeliest first. What their probabilities lack of 1 is for values that none has."""
        solved = self._tools[tool.name]
        ranked = _merged(_tagged(tool, solved, passage))
        for name, origins in solved.origins.probabilities(messages).items():
            ranked = _merged(
                (values if origin == TAGGED else values | {name: json.loads(origin)}, own * share)
                for origin, share in origins.items()
                if origin != UNKNOWN
                for values, own in ranked
            )
        order = {name: at for at, name in enumerate(solved.parameters)}
        return [(dict(sorted(v.items(), key=lambda item: order[item[0]])), p) for v, p in ranked]


def _properties(tool: ToolSpec) -> dict[str, Json]:
    """The schema of each, without an alternative that only allows null."""
    properties = {}
    for name, schema in tool.parameters.get("properties", {}).items():
        match schema:
            case {"anyOf": [dict(own), {"type": "null"}]} | (dict() as own):
                properties[name] = own
    return properties


def _fits(held: Held, schema: Json) -> bool:
    """A tool's schema may have changed since the solved calls."""
    if any(isinstance(value, dict | list) for value in held.values):
        return False
    samples = [*held.values[:1], *(words[0] for words in held.texts[:1])]
    return not any(
        violation({"type": schema["type"]} if "type" in schema else {}, v) for v in samples
    )


def _tagged(tool: ToolSpec, solved: SolvedTool, passage: Passage) -> Iterator[Suggestion]:
    if solved.tagger is None:
        yield {}, 1.0
        return
    properties, values = _properties(tool), dict[tuple[str, Span], Any]()

    def fits(name: str, span: Span) -> bool:
        choices = properties.get(name, {}).get("enum", ())
        values[name, span] = solved.parameters[name].read(passage.text_at(span), choices)
        return values[name, span] is not None

    for tags, probability in solved.tagger.readings(tool.name, passage, fits):
        yield {name: values[name, span] for name, span in tags.items()}, probability


def _merged(suggestions: Iterator[Suggestion]) -> list[Suggestion]:
    """Equal arguments, such as from two mentions of one value, add up."""
    totals: dict[str, Suggestion] = {}
    for values, probability in suggestions:
        key = repr(sorted(values.items())).casefold()
        first, total = totals.get(key, (values, 0.0))
        totals[key] = first, total + probability
    return sorted(totals.values(), key=lambda suggestion: -suggestion[1])[:BEAM]


def _overlooks_choice(tool: ToolSpec, solved: SolvedTool, passage: Passage, values: Json) -> bool:
    """The newest message names a value of an `enum` that neither the bank nor `values` has."""
    return any(
        choice != values.get(name)
        and passage.within(0).mentions(choice)
        and all(call.arguments.get(name) != choice for call in solved.calls)
        for name, schema in _properties(tool).items()
        for choice in schema.get("enum", ())
    )


def _allowed(parameter: Parameter, suggested: list[Any], texts: Sequence[str]) -> Held:
    """Also in a closed set, a value that the conversation names can be written."""
    chunks = tuple(tuple(chunks_in(text)) for text in dict.fromkeys(texts))
    values = [*(parameter.values if parameter.is_closed else ()), *suggested]
    if parameter.is_number:
        numbers = (word for words in chunks for word in words if number_in(word) is not None)
        values += map(parameter.read, numbers)
    is_text = not parameter.is_number and all(isinstance(value, str) for value in values)
    return Held(tuple({as_text(v): v for v in values}.values()), chunks if is_text else ())
