"""Grades the tool calls that a rollout made."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from harness_search.core.case import Case
from harness_search.core.data import Json, as_text, plain
from harness_search.core.errors import BadInput, one_line
from harness_search.core.exact import same
from harness_search.core.score import Call, Outcome, Score
from harness_search.graders.values import expected_of, from_cell, names
from harness_search.inputs.messages import parse_call

_EXAMPLE = '[{"name": "refund", "arguments": {"order_id": "A7"}}], or [] for no calls'


@dataclass(frozen=True)
class ExpectedCall:
    name: str
    arguments: Json
    """Those that are checked. A call may have others."""
    may_fail: bool = False
    """True of a logged call: a log does not say whether its result was an error."""


def expected_calls(case: Case) -> list[ExpectedCall]:
    given = case.data.get("calls")
    entries = from_cell(expected_of(case) if given in (None, "") else given, case, _EXAMPLE)
    try:
        return [
            ExpectedCall(entry, {})
            if isinstance(entry, str)
            else ExpectedCall(*parse_call(_checked(entry)), may_fail="result" in entry)
            for entry in (entries if isinstance(entries, list) else [entries])
        ]
    except ValueError as error:
        raise BadInput(f"case {case.id}: {error}; write the calls as {_EXAMPLE}") from error


def _checked(entry: object) -> object:
    """A misspelt `arguments` would leave them all unchecked."""
    known = {"name", "arguments", "result", "function", "id", "type", "index"}
    if isinstance(entry, dict) and (unknown := entry.keys() - known):
        raise ValueError(f"a tool call has the unknown key {one_line(min(unknown), 40)!r}")
    return entry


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
        fits = [[self._fits(one, call) for call in made] for one in wanted]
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

    def _fits(self, wanted: ExpectedCall, call: Call) -> bool:
        if call.name != wanted.name or not (call.error is None or wanted.may_fail):
            return False
        return all(
            same(value, plain(call.arguments.get(key)))
            for key, value in wanted.arguments.items()
            if key not in self.ignore_arguments
            and f"{call.name}.{key}" not in self.ignore_arguments
        )


def _pair_up(fits: list[list[bool]]) -> dict[int, int]:
    """The most expected calls that each get a call of their own. First come would not do."""
    if not any(map(any, fits)):
        return {}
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
