"""How the model gives its answer: through `finish` if it has tools, else as its reply."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from harness_search.common.data import Json, as_text
from harness_search.common.json_schema import object_with, violation
from harness_search.common.tool_names import FINISH
from harness_search.tools.toolset import ToolSpec


@dataclass(frozen=True)
class AnswerFormat:
    constraint: Json | None
    by_tool: bool

    @property
    def finish_tool(self) -> ToolSpec:
        parameters = object_with("message", self.constraint or {"type": "string"})
        return ToolSpec(FINISH, "End the task, with your final answer as the message.", parameters)

    @property
    def settings(self) -> Json:
        if self.by_tool or self.constraint is None:
            return {}
        # In an object, as providers take no other schema at the root.
        schema = {"name": "answer", "schema": object_with("answer", self.constraint)}
        return {"response_format": {"type": "json_schema", "json_schema": schema}}

    def as_value(self, answer: str) -> Any:
        if self.constraint is not None and violation(self.constraint, answer):
            with suppress(ValueError, RecursionError):
                return json.loads(answer)
        return answer

    def as_reply(self, answer: str) -> str:
        return as_text({"answer": self.as_value(answer)}) if self.settings else answer

    def from_reply(self, reply: str) -> str:
        if self.settings:
            with suppress(ValueError, RecursionError):
                match json.loads(reply, strict=False):
                    case {"answer": answer, **others} if not others:
                        return as_text(answer)
        return reply.strip()

    def objection(self, answer: str) -> str | None:
        """For a server that ignores the constraint."""
        problem = self.constraint and violation(self.constraint, self.as_value(answer))
        return f"That answer is not allowed: {problem}" if problem else None
