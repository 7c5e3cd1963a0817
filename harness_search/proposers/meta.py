"""The meta-agent: a frontier model in a harness of its own, run by the same runtime."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib.resources import files
from typing import Any

from harness_search.core.case import Case
from harness_search.core.data import as_text
from harness_search.core.edit import Edit, FailureClass, Operation
from harness_search.core.errors import BadInput, ToolError
from harness_search.core.harness import Example, Harness
from harness_search.core.hooks import StopAfter, StopCheck
from harness_search.core.task import Task
from harness_search.models.door import Door
from harness_search.models.model import Model
from harness_search.proposers import views
from harness_search.proposers.brief import Brief, Offer
from harness_search.proposers.critic import Rejected, review
from harness_search.runtime.rollout import run_agent
from harness_search.runtime.session import Session

MAX_STEPS = 20
FAILURES_IN_A_ROW = 5
HARNESS = Harness(
    hooks={
        "done": StopAfter(tools=("submit_edit",)),
        "not_done": StopCheck(called_all=("submit_edit",)),
    }
)


class MetaAgent:
    def __init__(self, door: Door, model: Model, role: str, teacher: Mapping[str, Example]) -> None:
        self._ask = partial(door.ask, model, role=role)
        self._teacher = teacher

    def propose(self, brief: Brief) -> Offer:
        desk = _Desk(brief, self._teacher)
        prompt = files(__package__).joinpath("meta_prompt.md").read_text(encoding="utf-8")
        task = Task(prompt, [], desk.tools(), max_steps=MAX_STEPS)
        with Session(task, Case("proposal", views.overview(brief, self._teacher))) as session:
            done = run_agent(HARNESS, session, partial(self._ask, scope=brief.number))
        if desk.edit:
            return Offer(desk.edit, done.usage)
        errors = [call.text for call in done.calls if call.status != "ok"]
        problem = (
            f"the meta-model ended without a valid edit ({' '.join([done.ending, *errors[-1:]])})"
        )
        if not brief.attempts and brief.number >= FAILURES_IN_A_ROW:
            raise BadInput(f"{problem}, {brief.number} times; name one that can call tools")
        return Offer(None, done.usage, problem=problem)


class _Desk:
    """The meta-agent's tools. Their docstrings are what it reads."""

    def __init__(self, brief: Brief, teacher: Mapping[str, Example]) -> None:
        self._brief, self._teacher = brief, teacher
        self.edit: Edit | None = None

    def tools(self) -> list[Callable[..., Any]]:
        tools: list[Callable[..., Any]] = [self.read_trajectory, self.read_train_cases]
        tools += [self.read_harness, self.read_tool, self.submit_edit]
        return tools + [self.read_teacher_trace] * bool(self._teacher)

    def read_trajectory(self, case: str, page: int = 1) -> str:
        """Read every step of one of the listed rollouts, and its grade."""
        shown = {rollout.case: rollout for rollout in self._brief.shown}
        return views.page(views.trajectory(_pick(shown, case), self._brief.train[case]), page)

    def read_teacher_trace(self, case: str, page: int = 1) -> str:
        """Read how an agent that does the workflow well solved a case."""
        return views.page(views.example(_pick(self._teacher, case)), page)

    def read_train_cases(self, page: int = 1) -> str:
        """List the train cases and what each expects, to see their range or to make examples."""
        cases = self._brief.train.values()
        rows = (as_text({"case": c.id, "input": c.input, "expected": c.expected}) for c in cases)
        return views.page("\n".join(rows), page)

    def read_harness(self, page: int = 1) -> str:
        """Read the files of the harness to edit."""
        return views.page(views.harness_files(self._brief), page)

    def read_tool(self, name: str) -> str:
        """Read the description and parameters of one of the task's tools."""
        return as_text(_pick(self._brief.task.specs, name))

    def submit_edit(
        self,
        summary: str,
        failure_class: FailureClass,
        prediction: str,
        operations: list[Operation],
    ) -> str:
        """Submit the edit.

        Args:
            summary: The change, in a few words.
            failure_class: The class of the cause that the failures share.
            prediction: Which failures should go away, and why.
            operations: They are applied to the harness in this order.
        """
        edit = Edit(
            summary=summary,
            failure_class=failure_class,
            prediction=prediction,
            operations=tuple(operations),
        )
        try:
            self.edit = review(edit, self._brief)
        except Rejected as reason:
            raise ToolError(f"Rejected: {reason}") from reason
        return "Accepted."


def _pick[T](choices: Mapping[str, T], name: str) -> T:
    if name not in choices:
        raise ToolError(f"{name!r} is not among: {', '.join(choices)}")
    return choices[name]
