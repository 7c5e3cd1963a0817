"""Finds tools that raise on every call, which spoils scores that are meant to be the model's."""

import re
from collections import Counter

from harness_search.common.errors import one_line
from harness_search.harness.trajectory import Trajectory

_CRASH = re.compile(r"Error: ([A-Z]\w+: .*)", re.DOTALL)
"""A model is shown an exception's name, except that of a ToolError, which is raised on purpose."""


class ToolCrashes:
    def __init__(self, *trajectories: Trajectory) -> None:
        self._crashes: Counter[str] = Counter()
        self._errors: dict[str, str] = {}
        self._worked: set[str] = set()
        for trajectory in trajectories:
            self.add(trajectory)

    def add(self, trajectory: Trajectory) -> None:
        for call in trajectory.calls:
            if call.status == "ok":
                self._worked.add(call.name)
            elif call.status == "error" and (crash := _CRASH.match(call.text)):
                self._crashes[call.name] += 1
                self._errors.setdefault(call.name, one_line(crash[1], 200))

    def warnings(self, least_calls: int = 1) -> dict[str, str]:
        """By tool."""
        return {
            name: f"the tool {name} raised on every call ({self._errors[name]}), which counts "
            "against the model; fix it and repeat the command"
            for name, count in sorted(self._crashes.items())
            if count >= least_calls and name not in self._worked
        }
