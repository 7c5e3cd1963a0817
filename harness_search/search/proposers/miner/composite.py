"""Compiles a sequence of calls that the demonstrations repeat into one generated tool.

An argument of a later call must come, in every demonstration alike, from an earlier result, from
the request or from a constant. Where it does not, the model made a decision, and the sequence ends.
"""

import json
import keyword
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from harness_search.common.data import as_text
from harness_search.harness.schema import Example, ExampleCall
from harness_search.tools.toolset import ToolSpec

MAX_CALLS = 12
MAX_DEPTH = 4
_ANNOTATIONS = {str: "str", int: "int", float: "float", bool: "bool", list: "list", dict: "dict"}
_PARSED = """

def parsed(result):
    return json.loads(result) if isinstance(result, str) else result
"""

type Occurrence = tuple[Example, int]
"""A demonstration, and where in its calls the sequence begins."""


@dataclass(frozen=True)
class Composite:
    name: str
    source: str
    route: tuple[str, ...]
    demos: list[Example]
    """The demonstrations, rewritten to use it."""


def compile_traces(demos: Sequence[Example], specs: Mapping[str, ToolSpec]) -> Composite | None:
    """The tool that saves the most calls, of those that half of the demonstrations could use."""
    found: defaultdict[tuple[str, ...], dict[int, Occurrence]] = defaultdict(dict)
    for number, demo in enumerate(demos):
        names = [call.name for call in demo.calls[: 4 * MAX_CALLS]]
        for start in range(len(names)):
            for end in range(start + 2, min(len(names), start + MAX_CALLS) + 1):
                found[tuple(names[start:end])].setdefault(number, (demo, start))
    for route in sorted(found, key=lambda route: -len(found[route]) * (len(route) - 1)):
        if len(found[route]) >= max(3, len(demos) / 2):
            compiler = _Compiler(route, list(found[route].values()))
            if compiler.trace() and compiler.name not in specs:
                rewritten = dict(zip(found[route], compiler.rewritten(), strict=True))
                all_demos = [rewritten.get(number, demo) for number, demo in enumerate(demos)]
                return Composite(compiler.name, compiler.source(specs), route, all_demos)
    return None


class _Compiler:
    """A column is one value from each occurrence. Two equal columns are one variable."""

    def __init__(self, route: tuple[str, ...], occurrences: list[Occurrence]) -> None:
        self._route, self._occurrences = route, occurrences
        self._runs = [demo.calls[start : start + len(route)] for demo, start in occurrences]
        self.name = f"do_{route[-1]}".replace("-", "_")[:64]
        self._parameters: dict[str, list[Any]] = {}
        self._results: dict[str, list[Any]] = {}  # by the expression that gives them
        self._lines: list[str] = []

    def trace(self) -> bool:
        """Whether every argument has a source, and at least one flows from a result."""
        flows = False
        for step, calls in enumerate(zip(*self._runs, strict=True)):
            if any(call.arguments.keys() != calls[0].arguments.keys() for call in calls):
                return False
            given = {}
            for name in calls[0].arguments:
                expression = self._source_of(name, [call.arguments[name] for call in calls], step)
                if expression is None:
                    return False
                given[name] = expression
                flows |= expression in self._results
            self._lines.append(f"result_{step} = call_tool({calls[0].name!r}{_keywords(given)})")
            parts = [dict(_parts(f"result_{step}", call.result)) for call in calls]
            for expression in parts[0]:
                if all(expression in own for own in parts):
                    self._results[expression] = [own[expression] for own in parts]
        return flows

    def source(self, specs: Mapping[str, ToolSpec]) -> str:
        signature = ", ".join(
            f"{name}: {_ANNOTATIONS.get(type(column[0]), 'Any')}"
            for name, column in self._parameters.items()
        )
        goal = specs[self._route[-1]].description.partition("\n")[0]
        doc = f"In one call: {', then '.join(self._route)}. {goal}".strip()
        body = [json.dumps(doc, ensure_ascii=False), *self._lines, f"return {self._returned()[0]}"]
        tool = "\n    ".join([f"def {self.name}({signature}):", *body])
        return f"import json\n{_PARSED}\n\n{tool}" if "parsed(" in tool else tool

    def rewritten(self) -> Iterator[Example]:
        returned = self._returned()[1]
        for at, (demo, start) in enumerate(self._occurrences):
            arguments = {name: column[at] for name, column in self._parameters.items()}
            call = ExampleCall(name=self.name, arguments=arguments, result=as_text(returned[at]))
            calls = (*demo.calls[:start], call, *demo.calls[start + len(self._route) :])
            answer = None if demo.answer == calls[-1].result else demo.answer
            yield demo.model_copy(update={"calls": calls, "answer": answer})

    def _source_of(self, name: str, column: list[Any], step: int) -> str | None:
        if all(value == column[0] for value in column):
            return repr(column[0])
        for expression, known in (self._parameters | self._results).items():
            if known == column:
                return expression
            if list(map(as_text, known)) == column:
                self._results[f"str({expression})"] = column
                return f"str({expression})"
        inputs = (demo.input for demo, _ in self._occurrences)
        if step > 0 and any(as_text(v) not in text for v, text in zip(column, inputs, strict=True)):
            return None
        if not _is_name(name) or name in (*self._parameters, "json", "parsed", "call_tool"):
            name = f"value_{len(self._parameters)}"
        self._parameters[name] = column
        return name

    def _returned(self) -> tuple[str, list[Any]]:
        """The answer itself if it is in a result; else every result, for the steps that follow."""
        answers = [demo.answer for demo, _ in self._occurrences]
        if all(start + len(self._route) == len(demo.calls) for demo, start in self._occurrences):
            if answers.count(None) == len(answers):
                return f"result_{len(self._route) - 1}", [run[-1].result for run in self._runs]
            for expression, column in reversed(self._results.items()):
                if list(map(as_text, column)) == answers:
                    return expression, column
        results = ", ".join(f"result_{step}" for step in range(len(self._route)))
        return f"[{results}]", [[_loaded(call.result) for call in run] for run in self._runs]


def _loaded(text: str) -> Any:
    if text.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return text


def _parts(variable: str, text: str) -> Iterator[tuple[str, Any]]:
    """Each part of a result, with the expression that picks it out."""

    def within(expression: str, value: Any, depth: int) -> Iterator[tuple[str, Any]]:
        yield expression, value
        if depth < MAX_DEPTH and isinstance(value, dict | list):
            items = value.items() if isinstance(value, dict) else enumerate(value[:3])
            for key, inner in items:
                yield from within(f"{expression}[{key!r}]", inner, depth + 1)

    value = _loaded(text)
    if not isinstance(value, str):
        yield from within(f"parsed({variable})", value, 0)
        return
    yield f"str({variable})", text
    with suppress(ValueError):
        yield f"parsed({variable})", json.loads(text)  # a number


def _is_name(text: str) -> bool:
    return text.isidentifier() and not keyword.iskeyword(text)


def _keywords(given: Mapping[str, str]) -> str:
    if all(map(_is_name, given)):
        return "".join(f", {name}={expression}" for name, expression in given.items())
    return f", **{{{', '.join(f'{name!r}: {expression}' for name, expression in given.items())}}}"
