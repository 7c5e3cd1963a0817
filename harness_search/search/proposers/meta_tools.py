"""The meta-agent's tools. Their docstrings are what it reads, in every request."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from typing import Any

from harness_search.common.data import Json, as_text
from harness_search.common.errors import BadInput, ToolError, one_line
from harness_search.harness.difference import operations_between
from harness_search.harness.edit import Edit, FailureClass
from harness_search.harness.schema import Harness
from harness_search.models.exchange import Reply
from harness_search.models.usage import Usage
from harness_search.search.critic.review import Rejected, review_authored
from harness_search.search.proposers import overview, views
from harness_search.search.proposers.brief import Brief, Rejection
from harness_search.search.proposers.patches import changed, read_changes
from harness_search.search.proposers.tries import PlannedCall, Tries

WARN_AT = 0.5
"""Of the dollars that were left. The rest is needed to reserve a long request."""
UNSUBMITTED = "The meta-model's last draft"


class MetaAgentTools:
    def __init__(self, brief: Brief) -> None:
        self._brief, self._draft, self._last_text = brief, brief.harness, ""
        self._results = overview.train_results(brief)
        self._usd_at_first = self._usd_left(0.0)
        self.task_sections = overview.task_sections(brief)
        self.edit_sections = overview.edit_sections(brief, self._results)
        self.usage = Usage()
        self.edit: Edit | None = None
        self.is_last = False
        self.rejections: list[Rejection] = []
        self._calls_left: list[str] = []

    def note_reply(self, reply: Reply) -> None:
        """Its calls are listed here, as one with wrong arguments never reaches its tool."""
        self.usage += reply.usage
        self._calls_left = [call["function"]["name"] for call in reply.tool_calls]

    def tools(self) -> list[Callable[..., Any]]:
        """The same for every edit of a run, so that the provider can cache them."""
        tools: list[Callable[..., Any]] = [self.read, self.read_trajectory, self.draft_edit]
        tools += [self.try_with_model, self.try_calls, self.try_script]
        return [*tools, self.submit_edit]

    def read(self, name: str, page: int = 1) -> str:
        """Read a section by its title, `answers` (what each train case expects), `tool NAME`,
        `teacher CASE`, `edit-1`, `draft` or one of its files, `bank_examples`, or `last` (the last
        try or trajectory)."""
        brief = self._brief
        sections = self.task_sections | self.edit_sections
        texts: dict[str, Callable[[], str]] = {
            "answers": lambda: views.answers(brief),
            "draft": lambda: views.harness_files(self._draft),
            "bank_examples": lambda: "\n".join(map(views.example, self._draft.bank_examples)),
            "last": lambda: self._last_text,
        }
        known = {title: section.text for title, section in sections.items()} | self._draft.files()
        known |= {key: one.in_full() for key, one in views.memory(brief, self._results).items()}
        known |= {f"tool {key}": as_text(one) for key, one in views.tools(brief).items()}
        kind, _, case = name.partition(" ")
        if kind == "teacher" and case in brief.teacher:
            known[name] = views.example(brief.teacher[case])
        if name not in texts and name not in known:
            raise ToolError(f"{name!r} is not among: {one_line(', '.join([*texts, *known]), 1000)}")
        return self._page(texts[name]() if name in texts else known[name], page)

    def read_trajectory(self, case: str, requests: bool = False) -> str:
        """Read train rollouts under the harness to edit. In every tool, `case` is an id, ids with
        commas, `failed` or `all`. `requests` adds exactly what the small model got."""
        return self._try(self._brief.harness, lambda t: t.trajectories(case, requests=requests))

    def draft_edit(self, operations: list[Json] | str, restart: bool = False) -> str:
        """Apply operations (a list, or its JSON text) to your draft. `restart` drops the draft
        first."""
        self._draft = self._changed(self._brief.harness if restart else self._draft, operations)
        self._cross_off("draft_edit")
        try:
            self._reviewed(self._draft, UNSUBMITTED, "tool_use", "None given")
        except Rejected as reason:
            return f"Drafted, but it would be rejected: {reason}"
        return "Drafted."

    def try_with_model(
        self, case: str = "all", inputs: list[str] | None = None, requests: bool = False
    ) -> str:
        """Run the draft: see one case in full, or what several fix and break. `inputs` are requests
        of your own, run ungraded in the setting of `case`."""
        draft = self._intended_draft("try_with_model")
        if inputs:
            return self._try(draft, lambda t: t.own_requests(case, inputs, requests=requests))
        return self._try(draft, lambda tries: tries.with_model(case, requests=requests))

    def try_calls(self, case: str, calls: list[PlannedCall]) -> str:
        """Make calls in the model's place under the draft, and see the grade. Free."""
        return self._try(self._intended_draft("try_calls"), lambda tries: tries.calls(case, calls))

    def try_script(self, case: str, source: str) -> str:
        """Run Python as generated code, and see what it prints. Free."""
        return self._try(self._draft, lambda tries: tries.script(case, source))

    def submit_edit(
        self,
        summary: str,
        failure_class: FailureClass,
        prediction: str,
        operations: list[Json] | str = "[]",
        last: bool = False,
    ) -> str:
        """Submit the draft, after any further `operations`. Set `last` if you would have no more
        edits once it is kept."""
        harness = self._changed(self._intended_draft("submit_edit"), operations)
        try:
            self.edit = self._reviewed(harness, summary, failure_class, prediction, remember=True)
        except Rejected as reason:
            raise ToolError(f"Rejected: {reason}") from reason
        self.is_last = last
        return "Accepted."

    def submit_draft(self) -> bool:
        """For a conversation that was cut short. Whether it left an edit that the critic passes."""
        with suppress(Rejected):
            self.edit = self._reviewed(self._draft, UNSUBMITTED, "tool_use", "None given")
        return self.edit is not None

    def _intended_draft(self, tool: str) -> Harness:
        if "draft_edit" in takewhile(lambda name: name != tool, self._calls_left):
            raise ToolError("Not run, as this reply's draft_edit failed.")
        self._cross_off(tool)
        return self._draft

    def _cross_off(self, tool: str) -> None:
        with suppress(ValueError):
            self._calls_left.remove(tool)

    def _changed(self, harness: Harness, operations: object) -> Harness:
        with _as_tool_error():
            return changed(harness, read_changes(operations), self._brief.task.instructions)

    def _reviewed(
        self,
        harness: Harness,
        summary: str,
        failure_class: FailureClass,
        prediction: str,
        *,
        remember: bool = False,
    ) -> Edit:
        if not (operations := operations_between(self._brief.harness, harness)):
            raise Rejected("the edit changes nothing in this harness")
        edit = Edit(
            summary=summary,
            failure_class=failure_class,
            prediction=prediction,
            operations=operations,
        )
        try:
            with self._brief.review_lock:
                return review_authored(edit, self._brief)
        except Rejected as reason:
            if remember and (rejection := Rejection(edit, str(reason))) not in self.rejections:
                self.rejections.append(rejection)
            raise

    def _try(self, harness: Harness, attempt: Callable[[Tries], str]) -> str:
        with _as_tool_error():
            self._last_text = attempt(Tries(self._brief, harness, self._results, capped=True))
        return self._page(self._last_text, 1)

    def _page(self, text: str, number: int) -> str:
        shown, left = views.page(text, number, data=True), self._usd_left(self.usage.cost_usd or 0)
        if left < WARN_AT * self._usd_at_first:
            return f"{shown}\nThe search has only ${max(left, 0):.2f} left: submit or finish soon."
        return shown

    def _usd_left(self, own_usd: float) -> float:
        left = self._brief.runner.usd_left if self._brief.runner else None
        return math.inf if left is None else left - own_usd


@contextmanager
def _as_tool_error() -> Iterator[None]:
    """The draft's fault must not end the search."""
    try:
        yield
    except BadInput as error:
        raise ToolError(str(error)) from error
