"""Functions that share one object per rollout, such as a shell or a browser."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from harness_search.common.data import Json
from harness_search.tools.functions import FunctionTool
from harness_search.tools.toolset import ToolContext, ToolSpec


class Toolbox:
    def __init__(self, *functions: Callable[..., Any]) -> None:
        self._functions = functions

    @cached_property
    def _tools(self) -> dict[str, FunctionTool[..., Any]]:
        return {f.__name__: FunctionTool(f).prepare(stateful=True) for f in self._functions}

    def specs(self, *, side_effects: bool | None) -> Sequence[ToolSpec]:
        specs = (spec for tool in self._tools.values() for spec in tool.specs())
        return [replace(spec, side_effects=side_effects) for spec in specs]

    def call(self, context: ToolContext, name: str, arguments: Json) -> Any:
        with self._tools[name].connect(context) as invoke:
            return invoke(name, arguments)


def think(thought: str) -> str:
    """Note your reasoning. This changes nothing."""
    return "Noted."
