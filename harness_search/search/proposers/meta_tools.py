"""The meta-agent's tools. Their docstrings are what it reads."""

from collections.abc import Callable, Mapping
from typing import Any

from harness_search.common.data import as_text
from harness_search.common.errors import BadInput, ToolError, one_line
from harness_search.harness.edit import Edit, FailureClass, Operation, apply_operations
from harness_search.search.critic.review import Rejected, review_authored
from harness_search.search.proposers import views
from harness_search.search.proposers.brief import Brief, Rejection
from harness_search.search.proposers.tries import Step, Tries

MODEL_TRIES = 6
SECTION_CHARS = 8_000


class MetaAgentTools:
    def __init__(self, brief: Brief) -> None:
        self._brief, self._teacher = brief, brief.teacher
        self._sections = views.sections(brief)
        self._draft: list[Operation] = []
        self._last_try = ""
        self._model_tries = 0
        self.edit: Edit | None = None
        self.rejections: list[Rejection] = []

    def overview(self) -> str:
        return "\n\n".join(f"## {title}\n{self.read_section(title)}" for title in self._sections)

    def tools(self) -> list[Callable[..., Any]]:
        """The same for every edit of a run, so that the provider can cache them."""
        tools: list[Callable[..., Any]] = [self.read_trajectory, self.read_train_cases]
        tools += [self.read_section, self.read_tool, self.read_earlier_edit, self.draft_edit]
        tools += [self.try_calls, self.try_script, self.try_with_model, self.read_last_try]
        return [*tools, self.submit_edit] + [self.read_teacher_trace] * bool(self._teacher)

    def read_trajectory(self, case: str, page: int = 1) -> str:
        """Read every step of one of the listed rollouts, and its grade."""
        rollout = _pick({rollout.case: rollout for rollout in self._brief.shown}, case)
        return views.page(views.trajectory(rollout, self._brief.train[case]), page, data=True)

    def read_teacher_trace(self, case: str, page: int = 1) -> str:
        """Read how an agent that does the workflow well solved a case."""
        return views.page(views.example(_pick(self._teacher, case)), page, data=True)

    def read_train_cases(self, page: int = 1) -> str:
        """List the train cases and what each expects, to see their range or to make examples."""
        return views.page(views.train_cases(self._brief), page, data=True)

    def read_section(self, title: str, page: int = 1) -> str:
        """Read a further page of a section of the first message."""
        return views.page(_pick(self._sections, title), page, size=SECTION_CHARS)

    def read_tool(self, name: str, page: int = 1) -> str:
        """Read the description and parameters of one of the task's tools."""
        return views.page(as_text(_pick(views.tools(self._brief.task), name)), page, data=True)

    def read_earlier_edit(self, name: str, page: int = 1) -> str:
        """Read all of an earlier edit, such as edit-1 or rejected-1, or of your `draft`."""
        if name == "draft":
            return views.page(views.operations(self._draft), page)
        return views.page(views.in_full(_pick(views.memory(self._brief), name)), page)

    def draft_edit(self, operations: list[Operation]) -> str:
        """Set the operations that the tries apply to the harness, in place of the last draft."""
        self._draft = operations
        return self._try(lambda _: "Drafted.")

    def try_calls(self, case: str, calls: list[Step]) -> str:
        """Call tools, generated ones too, in the model's place under the draft, and see the grade.

        Args:
            case: The id of a train case, several with commas between them, or `all`.
            calls: Hooks apply to them, but no filter. The last result is the answer.
        """
        return self._try(lambda tries: tries.calls(case, calls))

    def try_script(self, case: str, source: str) -> str:
        """Run Python on a train case as generated code is run, and see what it prints."""
        return self._try(lambda tries: tries.script(case, source))

    def try_with_model(self, case: str) -> str:
        """Run one train case with the small model under the draft."""
        _pick(self._brief.train, case)
        self._model_tries += 1
        if self._model_tries > MODEL_TRIES:
            raise ToolError(f"An edit gets {MODEL_TRIES} tries with the model.")
        return self._try(lambda tries: tries.with_model(case))

    def read_last_try(self, page: int) -> str:
        """Read a further page of the last try."""
        return views.page(self._last_try, page, data=True)

    def submit_edit(
        self,
        summary: str,
        failure_class: FailureClass,
        prediction: str,
        operations: list[Operation] | None = None,
    ) -> str:
        """Submit the edit.

        Args:
            summary: The change, in a few words.
            failure_class: The class of the cause that the failures share.
            prediction: Which failures should go away, and why.
            operations: They are applied to the harness in this order. By default, the draft.
        """
        edit = Edit(
            summary=summary,
            failure_class=failure_class,
            prediction=prediction,
            operations=tuple(operations or self._draft),
        )
        try:
            with self._brief.review_lock:
                self.edit = review_authored(edit, self._brief)
        except Rejected as reason:
            if (rejection := Rejection(edit, str(reason))) not in self.rejections:
                self.rejections.append(rejection)
            raise ToolError(f"Rejected: {reason}") from reason
        return "Accepted."

    def _try(self, attempt: Callable[[Tries], str]) -> str:
        try:
            harness = apply_operations(self._brief.harness, self._draft)
            self._last_try = attempt(Tries(self._brief, harness))
        except BadInput as error:  # the draft's fault, which must not end the search
            raise ToolError(str(error)) from error
        return self.read_last_try(1)


def _pick[T](choices: Mapping[str, T], name: str) -> T:
    if name not in choices:
        raise ToolError(f"{name!r} is not among: {one_line(', '.join(choices), 2000)}")
    return choices[name]
