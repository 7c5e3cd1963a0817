"""Asks a model whether an attempt meets a rubric."""

import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from string import Template

from harness_search.common.data import as_text, digest, plain
from harness_search.common.errors import BadInput, one_line
from harness_search.task.case import Case
from harness_search.task.messages import spoken
from harness_search.task.score import Outcome, Score
from harness_search.task.verdict import ask_verdict

_PROMPT = Template(Path(__file__).with_name("judge_prompt.txt").read_text(encoding="utf-8"))
_RESULT_CHARS = 2000


@dataclass(frozen=True)
class Judge:
    """Pass or fail. An attempt with no answer and no calls fails without a question."""

    model: str
    """Any name that `--model` takes, other than the model under test."""
    rubric: str

    def __post_init__(self) -> None:
        if not all(isinstance(text, str) and text.strip() for text in (self.model, self.rubric)):
            raise BadInput('a judge needs a name and a rubric, as in judge("frontier", "...")')

    def __call__(self, case: Case, outcome: Outcome) -> Score:
        if not outcome.answer.strip() and not outcome.calls:
            return Score(0, {"judge": False}, "there is no answer")
        ask = partial(outcome.ask, self.model)
        return ask_verdict(ask, self.model, self._prompt(case, outcome))

    def _prompt(self, case: Case, outcome: Outcome) -> str:
        calls = [
            {
                "tool": call.name,
                "arguments": call.arguments,
                "error" if call.error else "result": one_line(
                    call.error or as_text(call.result), _RESULT_CHARS
                ),
            }
            for call in outcome.calls
        ]
        material = {"request": case.input, "tool_calls": calls, "answer": outcome.answer}
        if len(said := spoken(outcome.messages)) > 2:
            material["conversation"] = said
        if case.expected is not None:
            material["reference_answer"] = case.expected
        text = json.dumps(plain(material), ensure_ascii=False, indent=1)
        # The mark is a hash of the material, which therefore cannot hold it and close the fence.
        return _PROMPT.substitute(rubric=self.rubric, material=text, mark=digest(text)[:16])
