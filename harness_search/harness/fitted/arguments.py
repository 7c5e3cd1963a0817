"""Suggests the arguments of a call, and holds a model's to the conversation."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Self

from harness_search.common.data import Json, as_text, digest
from harness_search.common.json_schema import violation
from harness_search.harness.bank import Bank
from harness_search.harness.fitted.cache import fitted
from harness_search.harness.fitted.origins import Origins
from harness_search.harness.fitted.parameters import TAGGED, UNKNOWN, Parameter, SolvedCall
from harness_search.harness.fitted.tagger import BEAM, TaggedCall, Tagger
from harness_search.harness.fitted.words import Passage, Span, chunks_in, number_in, readable
from harness_search.harness.fitted_settings import Arguments
from harness_search.models.held import Held
from harness_search.tools.toolset import ToolSpec

MOST_WORDS = 200
"""The tagger reads so many, from the newest message back."""
MOST_CALLS, MOST_TAGGED_WORDS = 500, 12_000
"""Of one tool, to bound the time of a fit."""
MOST_SLOTS = 64
"""Tools share a tagger until they have so many parameters together."""
FEWEST_CALLS = 3
MOST_HELD_CHARS = 20_000
LIKELY = 0.5

type Suggestion = tuple[Json, float]


class _Tool:
    """What the solved calls of one tool show."""

    def __init__(self, bank: Bank, made: Sequence[tuple[int, Json]]) -> None:
        """`made` has the place of each call's step in the bank, and its arguments."""
        self.comes_alone = len({at for at, _ in made}) == len(made)
        self.calls, steps, words = list[SolvedCall](), [], 0
        for at, arguments in sorted(made, key=lambda call: digest(call[0]))[:MOST_CALLS]:
            if words < MOST_TAGGED_WORDS:
                passage = Passage.of(bank.steps[at].messages, MOST_WORDS)
                given = {name: value for name, value in arguments.items() if value is not None}
                self.calls.append(SolvedCall.of(given, passage))
                steps.append(bank.steps[at])
                words += len(passage.words)
        names = dict.fromkeys(name for call in self.calls for name in call.arguments)
        self.parameters = {name: Parameter(name, self.calls) for name in names}
        origins = {name: one.origins for name, one in self.parameters.items()}
        self.origins = Origins(bank, steps, origins)
        self.slots = {name for name, one in self.parameters.items() if one.is_tagged}
        self.tagger: Tagger | None = None

    def tagged(self) -> list[TaggedCall]:
        return [
            TaggedCall(call.passage, {k: v for k, v in call.tags.items() if k in self.slots})
            for call in self.calls
        ]


def _fit(bank: Bank, penalty: float) -> dict[str, _Tool]:
    made = defaultdict[str, list[tuple[int, Json]]](list)
    for at, step in enumerate(bank.steps):
        for call in step.calls:
            made[call.name].append((at, call.arguments))
    tools = {name: _Tool(bank, calls) for name, calls in sorted(made.items())}
    groups: list[dict[str, _Tool]] = []
    for name, tool in tools.items():
        if tool.slots:
            if not groups or sum(len(one.slots) for one in groups[-1].values()) >= MOST_SLOTS:
                groups.append({})
            groups[-1][name] = tool
    for group in groups:
        calls = {name: tool.tagged() for name, tool in group.items()}
        tagger = Tagger(calls, bank.embedding_model, penalty)
        for tool in group.values():
            tool.tagger = tagger
    return tools


class FittedArguments:
    def __init__(self, tools: Mapping[str, _Tool], settings: Arguments) -> None:
        self._tools, self._settings = tools, settings

    @classmethod
    def of(cls, bank: Bank, settings: Arguments) -> Self:
        penalty = settings.penalty
        return cls(fitted((cls, bank.hash, penalty), lambda: _fit(bank, penalty)), settings)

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
        for values, probability in islice(self._ranked(tool, passage, messages), 10):
            if not violation(tool.parameters, values, formats=True):
                if _overlooks_choice(tool, solved, passage, values):
                    return values, 0.0
                return values, probability * len(solved.calls) / (len(solved.calls) + 1)
        return {}, 0.0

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
            is_needed = name in tool.parameters.get("required", ()) or parameter.is_number
            if (is_needed or not parameter.is_copied) and sum(chances.values()) < LIKELY:
                continue
            if shortlist:
                likeliest = sorted(chances, key=lambda value: -chances[value])[:shortlist]
                one = Held(tuple(map(json.loads, likeliest)))
            elif sum(map(len, texts)) <= MOST_HELD_CHARS and not schema.keys() & _OWN_RULES:
                one = _allowed(parameter, [*map(json.loads, chances)], texts)
            else:
                continue
            if not any(isinstance(value, dict | list) for value in one.values):
                held[name] = one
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


_OWN_RULES = {"enum", "const", "format", "pattern", "$ref", "anyOf", "oneOf", "allOf"}


def _properties(tool: ToolSpec) -> dict[str, Json]:
    properties = tool.parameters.get("properties", {})
    return {name: schema for name, schema in properties.items() if isinstance(schema, dict)}


def _tagged(tool: ToolSpec, solved: _Tool, passage: Passage) -> Iterator[Suggestion]:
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
        key = as_text(sorted(values.items())).casefold()
        first, total = totals.get(key, (values, 0.0))
        totals[key] = first, total + probability
    return sorted(totals.values(), key=lambda suggestion: -suggestion[1])[:BEAM]


def _overlooks_choice(tool: ToolSpec, solved: _Tool, passage: Passage, values: Json) -> bool:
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
