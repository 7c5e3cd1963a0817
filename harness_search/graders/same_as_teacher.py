"""The default grader, as `--teacher` makes it on a task with tools."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness_search.common.data import Json, as_text, plain
from harness_search.common.errors import one_line
from harness_search.common.event_loop import resolve
from harness_search.task.case import Case
from harness_search.task.exact import same
from harness_search.task.score import Call, Grade, Grader, Outcome, Score

TEACHERS_CALLS = "teachers_calls"
"""The key in `case.data` of the calls that the teacher made."""
TEACHERS_CHECK = "the teacher's calls"


@dataclass(frozen=True)
class SameAsTeacher:
    """The teacher's writes and no others, in any order, and then its answer."""

    answer: Grader
    look_ups: Sequence[str]
    """The tools that are declared harmless. Any other may be a write."""

    def __call__(self, case: Case, outcome: Outcome) -> Grade:
        if TEACHERS_CALLS in case.data and (faults := self._faults(case, outcome)):
            return Score(0, {TEACHERS_CHECK: False}, "; ".join(faults[:10]))
        grade: Grade = resolve(self.answer(case, outcome))
        return grade

    def _faults(self, case: Case, outcome: Outcome) -> list[str]:
        extra = [c for c in outcome.calls if c.error is None and c.name not in self.look_ups]
        faults = []
        for wanted in (c for c in case.data[TEACHERS_CALLS] if c["name"] not in self.look_ups):
            if made := next((call for call in extra if _is_same(wanted, call)), None):
                extra.remove(made)
            else:
                faults.append(f"missing: {_show(wanted['name'], wanted['arguments'])}")
        return faults + [f"extra: {_show(call.name, call.arguments)}" for call in extra]


def _is_same(wanted: Json, call: Call) -> bool:
    def filled(arguments: Json) -> Json:
        return {k: v for k, v in (call.defaults | plain(arguments)).items() if v is not None}

    return wanted["name"] == call.name and same(filled(wanted["arguments"]), filled(call.arguments))


def _show(name: str, arguments: Json) -> str:
    return f"{name} {one_line(as_text(arguments), 200)}"
