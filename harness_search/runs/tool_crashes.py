"""Finds tools that fail on every call, which spoils scores that are meant to be the model's."""

import re
from collections import Counter

from harness_search.common.errors import one_line
from harness_search.harness.trajectory import Trajectory
from harness_search.task.task import Task

_CRASH = re.compile(r"Error: ([A-Z]\w+: .*)", re.DOTALL)
"""A model is shown an exception's name, except that of a ToolError, which is raised on purpose."""
_ANY_ERROR = re.compile(r"Error: (?!Invalid arguments: )(.*)", re.DOTALL)


class ToolCrashes:
    def __init__(self, task: Task) -> None:
        servers = (toolset for toolset in task.toolsets if toolset.errors_are_text)
        self._with_text_errors = {spec.name for toolset in servers for spec in toolset.specs()}
        self._crashes: Counter[str] = Counter()
        self._errors: dict[str, str] = {}
        self._worked: set[str] = set()

    def add(self, trajectory: Trajectory) -> None:
        for call in trajectory.calls:
            pattern = _ANY_ERROR if call.name in self._with_text_errors else _CRASH
            if call.status == "ok":
                self._worked.add(call.name)
            elif call.status == "error" and (crash := pattern.match(call.text)):
                self._crashes[call.name] += 1
                self._errors.setdefault(call.name, one_line(crash[1], 200))

    def warnings(self, least_calls: int = 1) -> dict[str, str]:
        """By tool."""
        return {
            name: self._warning(name)
            for name, count in sorted(self._crashes.items())
            if count >= least_calls and name not in self._worked
        }

    def _warning(self, name: str) -> str:
        verb, remedy = "raised", "fix it"
        if name in self._with_text_errors:
            verb, remedy = "failed", "unless the arguments are at fault, fix its server"
        return (
            f"the tool {name} {verb} on every call ({self._errors[name]}), which counts against "
            f"the model; {remedy} and repeat the command"
        )
