"""The default grader, as `--judge` makes it."""

from dataclasses import dataclass, replace

from harness_search.common.data import as_text
from harness_search.models.model import Model
from harness_search.task.case import Case
from harness_search.task.exact import exact
from harness_search.task.logged_step import LoggedStep
from harness_search.task.score import Grade, Outcome


@dataclass(frozen=True)
class SameAnswer:
    """The answer is `case.expected` or, like a logged text, is judged to say the same."""

    judge: str | Model

    def __call__(self, case: Case, outcome: Outcome) -> Grade:
        if exact(case, outcome):
            return True
        messages = case.messages or [{"role": "user", "content": case.input}]
        step = replace(case, expected=as_text(case.expected), messages=messages)
        return LoggedStep(self.judge)(step, replace(outcome, calls=()))
