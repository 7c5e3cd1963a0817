"""What a tool is. Functions, MCP servers and the workspace are all toolsets."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from harness_search.common.data import Json
from harness_search.common.errors import InvalidArguments
from harness_search.common.json_schema import violation

RECORDED = "Done."
"""What the model is told of a call with side effects that was recorded and not made."""


@dataclass(frozen=True)
class ToolSpec:
    name: str
    description: str
    parameters: Json
    """A JSON schema of type object."""
    side_effects: bool | None = None
    """If True, a measurement records the call and does not make it. None if nobody has said."""
    strict: bool = False
    """The agent asks the provider to hold the arguments to the schema."""

    @property
    def is_harmless(self) -> bool:
        """It was declared safe to call with any arguments, any number of times."""
        return self.side_effects is False

    @property
    def defaults(self) -> Json:
        properties = self.parameters.get("properties", {}).items()
        return {k: v["default"] for k, v in properties if isinstance(v, dict) and "default" in v}

    @cached_property
    def good_calls(self) -> deque[Json]:
        """The arguments of its last successful call, if any, with which to test its service."""
        return deque(maxlen=1)

    def check(self, arguments: Json) -> None:
        """Raise InvalidArguments unless they fit the schema."""
        if problem := violation(self.parameters, arguments, formats=True):
            raise InvalidArguments(f"Invalid arguments: {problem}")

    def as_function(self) -> Json:
        """What a model is told of it, in OpenAI's form."""
        told = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return told | ({"strict": True} if self.strict else {})


@dataclass(frozen=True)
class ToolContext:
    """What one rollout's tools share."""

    state: Any
    """What the task's `setup` returned."""
    workspace: Path
    live: bool = False
    """It serves a real request, and is no measurement."""


type Invoke = Callable[[str, Json], Any]
"""Calls a tool by name. It may return an awaitable, and raises if the call failed."""


class Toolset(ABC):
    returns_text = False
    """Whether every result is a str, even one that spells out JSON."""

    @property
    def errors_are_text(self) -> bool:
        """Whether failures come as a message alone, so that a crash looks like a refused call."""
        return False

    @abstractmethod
    def specs(self) -> Sequence[ToolSpec]:
        """The tools, the same for every case. Raises BadInput or Outage if they cannot run."""

    @abstractmethod
    def connect(self, context: ToolContext) -> AbstractContextManager[Invoke]:
        """Open the tools for one rollout. Entry, calls and exit happen on one thread."""

    def validate(self, spec: ToolSpec, arguments: Json) -> None:
        """Raise InvalidArguments if the tool would refuse them. The tool does not run."""
        spec.check(arguments)

    def recorded_result(self, context: ToolContext, arguments: Json) -> Any:
        """What a call with side effects returns in a measurement, which does not make it."""
        return RECORDED

    def require_declared(self) -> None:  # noqa: B027
        """Raise BadInput if a measurement cannot tell which of these tools it may run."""
