"""Grades one step by its agreement with the log."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from string import Template
from typing import Any

from harness_search.common.data import as_text, digest
from harness_search.common.errors import one_line
from harness_search.harness.step.messages import text_of
from harness_search.models.model import Model
from harness_search.task.case import Case
from harness_search.task.exact import folded
from harness_search.task.score import Outcome, Score
from harness_search.task.verdict import ask_verdict

_PROMPT = Path(__file__).with_name("logged_step_prompt.txt")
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
        name = self.judge if isinstance(self.judge, str) else self.judge.name
        return ask_verdict(partial(outcome.ask, self.judge), name, _prompt(case, outcome.answer))


def _prompt(case: Case, answer: str) -> str:
    recent = [
        {"role": message["role"], "text": one_line(text_of(message), 2000)}
        for message in case.messages[-_JUDGED_MESSAGES:]
        if message["role"] != "system"
    ]
    material = {"end_of_conversation": recent, "answer": answer, "reference_answer": case.expected}
    text = json.dumps(material, ensure_ascii=False, indent=1)
    # The mark is a hash of the material, which therefore cannot hold it and close the fence.
    template = Template(_PROMPT.read_text(encoding="utf-8"))
    return template.substitute(material=text, mark=digest(text)[:16])


type _Calls = list[tuple[str, Any]]


def _grade_calls(logged: _Calls, made: _Calls) -> Score:
    checks = {
        "calls a tool": bool(made),
        "same tools": sorted(name for name, _ in logged) == sorted(name for name, _ in made),
        "same arguments": _sorted(logged) == _sorted(made),
    }
    if all(checks.values()):
        return Score(1, checks)
    return Score(0, checks, f"The log {_did(logged)}, and the model {_did(made)}.")


def _did(calls: _Calls) -> str:
    written = (f"{name}({one_line(as_text(arguments), 500)})" for name, arguments in calls)
    return f"calls {', '.join(written)}" if calls else "calls nothing"


def _sorted(calls: _Calls) -> list[str]:
    return sorted(as_text([name, comparable(arguments)]) for name, arguments in calls)


def comparable(value: Any) -> Any:
    """Without letter case, spacing and the order of keys. 2.0 is 2."""
    if isinstance(value, Mapping):
        return {key: comparable(value[key]) for key in sorted(value)}
    if isinstance(value, list | tuple):
        return list(map(comparable, value))
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return folded(value).replace(" ", "") if isinstance(value, str) else value
