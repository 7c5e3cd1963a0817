"""Grades the tool calls that a rollout made."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harness_search.common.data import Json, as_text, plain
from harness_search.common.errors import BadInput, one_line
from harness_search.graders.values import expected_of, from_cell, names
from harness_search.task.case import Case, named
from harness_search.task.exact import same
from harness_search.task.inputs.calls import parse_call
from harness_search.task.inputs.cells import is_blank
from harness_search.task.score import Call, Outcome, Score
from harness_search.tools.arguments import as_read

_EXAMPLE = '[{"name": "refund", "arguments": {"order_id": "A7"}}], or [] for no calls'


@dataclass(frozen=True)
class ExpectedCall:
    name: str
    arguments: Json
    is_logged: bool = False
    """A log gives all the arguments of a call, and does not say whether it failed."""


def expected_calls(case: Case) -> list[ExpectedCall]:
    given = case.data.get("calls")
    entries = from_cell(expected_of(case) if is_blank(given) else given, case, _EXAMPLE)
    try:
        return list(map(_expected, entries if isinstance(entries, list) else [entries]))
    except ValueError as error:
        raise BadInput(f"case {named(case)}: {error}; write the calls as {_EXAMPLE}") from error


def _expected(entry: Any) -> ExpectedCall:
    if isinstance(entry, str):
        return ExpectedCall(entry, {})
    entry = entry if isinstance(entry, Mapping) else plain(entry)
    name, arguments = parse_call(entry, strict=True)
    return ExpectedCall(name, arguments, is_logged=entry.get("result") is not None)


@dataclass(frozen=True, kw_only=True)
class ToolCalls:
    """The calls in `case.data["calls"]`, or else in `case.expected`, were made and succeeded.

    The score is the calls matched over the calls expected, where each extra call, and a wrong
    order, adds one to the latter. So doing nothing earns nothing.
    """

    ordered: bool = False
    allow_extra: bool = False
    ignore_tools: Sequence[str] = ()
    """Tools that are neither required nor extra, such as look-ups."""
    ignore_arguments: Sequence[str] = ()
    """As "body" or "send_email.body", for free text."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "ignore_tools", names(self.ignore_tools))
        object.__setattr__(self, "ignore_arguments", names(self.ignore_arguments))

    def __call__(self, case: Case, outcome: Outcome) -> Score:
        wanted = [call for call in expected_calls(case) if call.name not in self.ignore_tools]
        made = [call for call in outcome.calls if call.name not in self.ignore_tools]
        tools = outcome.tools or {}
        if outcome.tools is not None:
            for one in wanted:
                self._require_possible(case, one, tools)
        fits = [[self._fits(one, c, tools.get(c.name, {})) for c in made] for one in wanted]
        pairs = _pair_up(fits)
        missed = [call for index, call in enumerate(wanted) if index not in pairs]
        spare = [call for index, call in enumerate(made) if index not in pairs.values()]
        extra = [] if self.allow_extra else [call for call in spare if call.error is None]
        disordered = self.ordered and not _in_order([fits[index] for index in sorted(pairs)])

        checks = {}
        attempts = Counter(call.name for call in made)
        for name, count in Counter(call.name for call in wanted).items():
            checks[f"calls {name}"] = attempts[name] >= count
            checks[f"arguments of {name}"] = all(call.name != name for call in missed)
        if self.ordered:
            checks["order of calls"] = not disordered
        if not self.allow_extra:
            checks["no extra calls"] = not extra
        faults = [f"missing: {_show(call)}" for call in missed]
        faults += [f"extra: {_show(call)}" for call in extra]
        faults += [f"the order is {', '.join(call.name for call in wanted)}"] * disordered
        out_of = len(wanted) + len(extra) + disordered
        return Score(len(pairs) / out_of if out_of else 1, checks, "; ".join(faults[:10]))

    def _require_possible(self, case: Case, call: ExpectedCall, tools: Mapping[str, Json]) -> None:
        if call.name not in tools:
            raise BadInput(
                f"case {named(case)} expects a call of {one_line(call.name, 80)!r}, which is no "
                f"tool of the task ({one_line(', '.join(tools), 200) or 'it has none'}); add the "
                f"tool, name it in ignore_tools, or write the calls as {_EXAMPLE}"
            )
        schema = tools[call.name]
        if schema.get("additionalProperties") is False and "patternProperties" not in schema:
            for key, value in self._checked(call.name, call.arguments).items():
                if value is not None and key not in schema.get("properties", {}):
                    raise BadInput(
                        f"case {named(case)} expects the argument {one_line(key, 80)!r}, which "
                        f"{call.name} does not take; correct it, or name it in ignore_arguments"
                    )

    def _checked(self, tool: str, arguments: Json) -> Json:
        ignored = self.ignore_arguments
        return {
            k: v for k, v in arguments.items() if k not in ignored and f"{tool}.{k}" not in ignored
        }

    def _fits(self, wanted: ExpectedCall, call: Call, parameters: Json) -> bool:
        if call.name != wanted.name or call.is_invalid:
            return False
        if call.error is not None and not wanted.is_logged:
            return False
        # A logged call ran with the defaults of the arguments that it left out.
        arguments = (call.defaults if wanted.is_logged else {}) | wanted.arguments
        return all(
            _has_argument(call, key, value, parameters)
            for key, value in self._checked(call.name, arguments).items()
        )


def _has_argument(call: Call, key: str, wanted: object, parameters: Json) -> bool:
    if wanted is None and key not in call.arguments:
        return True
    given = plain(call.arguments.get(key, call.defaults.get(key)))
    return same(wanted, given) or same(
        as_read(parameters, key, plain(wanted)), plain(as_read(parameters, key, given))
    )


def _pair_up(fits: list[list[bool]]) -> dict[int, int]:
    """The most expected calls that each get a call of their own. First come would not do."""
    found = [(row, column) for row, ones in enumerate(fits) for column, f in enumerate(ones) if f]
    if len(found) == len(dict(found)) == len({column for _, column in found}):
        return dict(found)  # there is nothing to choose, and scipy is slow to import
    from scipy.optimize import linear_sum_assignment

    pairs = zip(*linear_sum_assignment(fits, maximize=True), strict=True)
    return {int(row): int(column) for row, column in pairs if fits[row][column]}


def _in_order(fits: list[list[bool]]) -> bool:
    position = 0
    for row in fits:
        if True not in row[position:]:
            return False
        position = row.index(True, position) + 1
    return True


def _show(call: Call | ExpectedCall) -> str:
    return f"{call.name} {one_line(as_text(call.arguments), 200)}"
