"""What `check` says about logs."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike

from harness_search.task.case import Case
from harness_search.task.inputs.cases import LOGGED_ANSWER
from harness_search.task.inputs.sources import read_source
from harness_search.task.inputs.step_task import logged_steps, whole_conversations
from harness_search.task.task import Task


@dataclass(frozen=True)
class LogCheck:
    conversations: int
    call_steps: int = 0
    text_steps: int = 0
    calls: int = 0
    inferred_tools: Sequence[str] = ()
    dropped: Mapping[str, int] = field(default_factory=dict)
    models: Mapping[str, int] = field(default_factory=dict)
    """How many cases each model wrote, where the logs name several."""

    def lines(self) -> Iterator[str]:
        if steps := self.call_steps + self.text_steps:
            yield (
                f"Read {self.conversations} conversations as {steps} steps: {self.call_steps} "
                f"with {self.calls} calls, and {self.text_steps} of text. No tool runs."
            )
        elif self.conversations:
            yield f"Read {self.conversations} conversations. The first turn of each is a case."
        if self.inferred_tools:
            yield (
                "No log defines these tools, so their parameters are inferred from the calls: "
                f"{', '.join(self.inferred_tools)}. Add `tools` to the logs to describe them."
            )
        if self.models:
            counts = ", ".join(f"{name} ({count})" for name, count in self.models.items())
            yield (
                f"The logs are of several models, and every reply is taken as right: {counts}. "
                "Delete the lines of any that should not be imitated."
            )
        yield from (f"Dropped {kind}: {count}." for kind, count in self.dropped.items())


def check_logs(task: Task, cases: Sequence[Case]) -> LogCheck | None:
    """None if the cases are no logs, and nothing was left out."""
    logged = (case.data for case in cases if case.step_kind or LOGGED_ANSWER in case.data)
    named = Counter(data["model"] for data in logged if isinstance(data.get("model"), str))
    models = dict(named.most_common()) if len(named) > 1 else {}
    if steps := logged_steps(task):
        calls = [len(case.data["calls"]) for case in cases if case.step_kind == "call"]
        counts = len(calls), len(cases) - len(calls), sum(calls)
        return LogCheck(steps.conversations, *counts, steps.inferred, steps.dropped, models)
    is_file = isinstance(task.cases, str | PathLike)
    dropped = whole_conversations(read_source(task, "cases")).dropped if is_file else {}
    logs = sum(LOGGED_ANSWER in case.data for case in cases)
    return LogCheck(logs, dropped=dict(dropped), models=models) if logs or dropped else None
