"""Holds the arguments of a call to the conversation."""

from collections.abc import Sequence
from typing import Self

from harness_search.common.data import Json
from harness_search.harness.bank import Bank
from harness_search.harness.fitted_settings import Arguments
from harness_search.tools.toolset import ToolSpec


class FittedArguments:
    @classmethod
    def of(cls, bank: Bank, settings: Arguments) -> Self:
        return cls()

    def held(self, tool: ToolSpec, messages: Sequence[Json]) -> ToolSpec:
        """The tool, with a schema that takes only what this conversation allows."""
        return tool

    def suggestion(self, tool: ToolSpec, messages: Sequence[Json]) -> tuple[Json, float]:
        """The likeliest arguments, and their probability."""
        return {}, 0.0

    def is_sure(self, probability: float) -> bool:
        return False
