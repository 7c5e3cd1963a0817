"""Labels a failure by how it differs from what was expected. No model is asked."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from harness_search.agents.rollout import WRONG_ANSWER, Rollout
from harness_search.common.data import as_text
from harness_search.common.errors import one_line
from harness_search.graders.same_as_teacher import TEACHERS_CALLS, TEACHERS_CHECK
from harness_search.harness.schema import Example
from harness_search.task.case import Case
from harness_search.task.exact import folded, same
from harness_search.task.inputs.calls import parse_call
from harness_search.task.labels import Field, Label, by_field, leaves, parsed
from harness_search.task.logged_step import comparable
from harness_search.task.task import Task

NAME_CHARS = 60

type _Call = tuple[str, Any]


class FreeLabels:
    """A label holds names of tools, arguments and fields, and the task's labels: no free text."""

    def __init__(self, task: Task, labels: Sequence[Label], teacher: Mapping[str, Example]) -> None:
        self._specs, self._teacher = task.specs, teacher
        self._values = {
            field: {_key(value): value for value in values}
            for field, values in by_field(labels).items()
        }

    def of(self, rollout: Rollout, case: Case) -> str | None:
        """`rollout.mode`, made more exact where the case allows it."""
        mode, done = rollout.mode, rollout.trajectory
        if mode is None or done.ending != "answered":
            return mode
        made = [(call.name, call.arguments) for call in done.calls if call.name != "finish"]
        if case.step_kind:
            logged = _calls_in(case.data["calls"]) if case.step_kind == "call" else []
            return self._call_difference(logged, made) or mode
        if rollout.score.failed_checks == [TEACHERS_CHECK]:
            wanted = self._writes(_calls_in(case.data[TEACHERS_CALLS]))
            return self._call_difference(wanted, self._writes(made)) or mode
        if mode != WRONG_ANSWER:
            return mode
        solution = self._solution(case)
        return (
            (solution and self._call_difference(solution, made))
            or self._answer_difference(case.expected, done.answer)
            or mode
        )

    def _solution(self, case: Case) -> list[_Call]:
        if trace := self._teacher.get(case.id):
            calls = [(call.name, call.arguments) for call in trace.calls]
        else:
            calls = _calls_in(case.data.get(TEACHERS_CALLS) or case.data.get("calls"))
        return [call for call in calls if call[0] in self._specs]

    def _writes(self, calls: list[_Call]) -> list[_Call]:
        specs = self._specs
        return [call for call in calls if call[0] in specs and not specs[call[0]].is_harmless]

    def _call_difference(self, wanted: list[_Call], made: list[_Call]) -> str | None:
        """The first wanted call that was not made, in any order; else the first extra one."""
        spare, missing = list(made), []
        for name, arguments in wanted:
            equal = (c for c in spare if c[0] == name and _is_same(arguments, c[1]))
            if found := next(equal, None):
                spare.remove(found)
            else:
                missing.append((name, arguments))
        came = self._tool(spare[0][0]) if spare else "none"
        if not missing:
            return f"extra call: {came}" if spare else None
        name, arguments = missing[0]
        given = next((call[1] for call in spare if call[0] == name), None)
        if given is None:
            return f"expected a call of {_short(name)}, got {came}"
        given = given if isinstance(given, Mapping) else {}
        for key, value in arguments.items():
            if key not in given or not _is_same(value, given[key]):
                return f"{'wrong' if key in given else 'no'} {_short(key)} in {_short(name)}"
        return f"extra argument in {_short(name)}"

    def _tool(self, name: str) -> str:
        return _short(name) if name in self._specs else "another tool"

    def _answer_difference(self, expected: object, answer: str) -> str | None:
        if expected is None:
            return None
        if not isinstance(whole := parsed(expected), dict | list):
            return self._confusion((), whole, answer)
        if not isinstance(given := parsed(answer), type(whole)):
            return f"expected a JSON {'object' if isinstance(whole, dict) else 'list'}"
        wanted, came = _by_field(whole), _by_field(given)
        for field, values in wanted.items():
            name = f"field {_short('.'.join(field))}"
            if field not in came:
                return f"{name}: missing"
            if not same(values, came[field], strict=True):
                is_single = len(values) == len(came[field]) == 1
                confusion = is_single and self._confusion(field, values[0], came[field][0])
                return f"{name}: {confusion or 'wrong'}"
        return "extra field" if came.keys() - wanted.keys() else None

    def _confusion(self, field: Field, expected: object, given: object) -> str | None:
        labels = self._values.get(field, {})
        if _key(expected) not in labels or _key(expected) == _key(given):
            return None
        came = _short(labels[_key(given)]) if _key(given) in labels else "no label"
        return f"expected {_short(labels[_key(expected)])}, got {came}"


def _calls_in(cell: object) -> list[_Call]:
    """Empty if it holds no calls: a column of that name may be about something else."""
    if isinstance(entries := parsed(cell), list):
        with suppress(ValueError):
            return [parse_call(entry, strict=True) for entry in entries]
    return []


def _by_field(value: Any) -> dict[Field, list[Any]]:
    found = defaultdict(list)
    for field, leaf in leaves(value):
        found[field].append(leaf)
    return found


def _is_same(wanted: object, given: object) -> bool:
    return bool(comparable(wanted) == comparable(given))


def _key(value: object) -> str:
    return folded(as_text(value))


def _short(name: object) -> str:
    return one_line(as_text(name), NAME_CHARS)
