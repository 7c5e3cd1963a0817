"""Grades one step by its agreement with the log."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from harness_search.common.data import as_text
from harness_search.common.errors import one_line
from harness_search.graders.model_judge import Judge
from harness_search.models.model import Model
from harness_search.task.case import Case
from harness_search.task.exact import folded
from harness_search.task.score import Outcome, Score

_RUBRIC = (
    "The request is the end of a conversation, and the reference answer is the assistant's next "
    "message. Pass the answer if it says the same: it gives the same facts and decisions, and asks "
    "for the same things. Wording, length and courtesies do not matter."
)
_JUDGED_MESSAGES = 4


@dataclass(frozen=True)
class LoggedStep:
    """A call step needs the log's calls, in any order. A text step needs a text and no call."""

    judge: str | Model | None = None
    """With one, the text must also say what the log's does."""

    def __call__(self, case: Case, outcome: Outcome) -> Score:
        made = [(call.name, call.arguments) for call in outcome.calls]
        if case.step_kind == "call":
            logged = [(call["name"], call["arguments"]) for call in case.data["calls"]]
            return _grade_calls(logged, made)
        if made or not outcome.answer.strip():
            feedback = f"The log speaks here, and the model {_did(made)}."
            return Score(0, {"speaks": False}, feedback)
        if self.judge is None or folded(outcome.answer) == folded(case.expected):
            return Score(1, {"speaks": True})
        recent = [m for m in case.messages[-_JUDGED_MESSAGES:] if m["role"] != "system"]
        context = "\n".join(f"{m['role']}: {one_line(m['content'] or '', 2000)}" for m in recent)
        judge = self.judge
        # A Judge knows its model by name, and ours may be a Model.
        asking = replace(outcome, ask=lambda _, prompt: outcome.ask(judge, prompt))
        name = judge if isinstance(judge, str) else judge.name
        return Judge(name, _RUBRIC)(replace(case, input=context, messages=()), asking)


type _Calls = list[tuple[str, Any]]


def _grade_calls(logged: _Calls, made: _Calls) -> Score:
    checks = {
        "calls a tool": bool(made),
        "same tools": sorted(name for name, _ in logged) == sorted(name for name, _ in made),
        "same arguments": _comparable(logged) == _comparable(made),
    }
    if all(checks.values()):
        return Score(1, checks)
    return Score(0, checks, f"The log {_did(logged)}, and the model {_did(made)}.")


def _did(calls: _Calls) -> str:
    written = (f"{name}({one_line(as_text(arguments), 500)})" for name, arguments in calls)
    return f"calls {', '.join(written)}" if calls else "calls nothing"


def _comparable(calls: _Calls) -> list[str]:
    return sorted(as_text([name, _plain(arguments)]) for name, arguments in calls)


def _plain(value: Any) -> Any:
    """Without letter case, spacing and the order of keys. 2.0 is 2."""
    if isinstance(value, Mapping):
        return {key: _plain(value[key]) for key in sorted(value)}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return folded(value).replace(" ", "") if isinstance(value, str) else value
