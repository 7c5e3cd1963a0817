"""Finds out which tools a program offers its model, so that a search can edit how they are used."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, NoReturn

from harness_search.agents.client_apis.protocol import ClientRequest
from harness_search.agents.client_step import specs_of
from harness_search.agents.program.server import StopProgram, serve_program
from harness_search.common.data import Json
from harness_search.common.errors import BadInput, ToolError
from harness_search.common.tool_names import RESERVED_TOOLS
from harness_search.task.case import Case, named
from harness_search.task.session import Session, Ungraded
from harness_search.task.task import Task
from harness_search.tools.toolset import Invoke, ToolContext, Toolset, ToolSpec


class ProgramTools(Toolset):
    """Only their schemas are known here."""

    def __init__(self, specs: Sequence[ToolSpec]) -> None:
        self._specs = specs

    def specs(self) -> Sequence[ToolSpec]:
        return self._specs

    def connect(self, context: ToolContext) -> AbstractContextManager[Invoke]:
        return nullcontext(_refuse)


def declares_tools(task: Task) -> bool:
    """The task itself says which of the program's agents the harness is for."""
    return any(not isinstance(one, ProgramTools) for one in task.tools)


def with_program_tools(task: Task, case: Case) -> Task:
    """Start the program on a case, and stop it at its first request. No model is called."""
    if task.tools:
        return task
    offered: dict[str, ToolSpec] = {}

    def note(request: ClientRequest) -> NoReturn:
        offered.update(specs_of(request))
        raise StopProgram

    try:
        with Session(task, case) as session:
            ended = serve_program(session, note)
    except Ungraded as error:
        raise BadInput(str(error)) from error
    if cause := ended.refused or ended.failure:
        raise BadInput(
            f"on case {named(case)} the agent's program failed before any model call: {cause}"
        )
    specs = [spec for name, spec in offered.items() if name not in RESERVED_TOOLS]
    return replace(task, tools=[ProgramTools(specs)]) if specs else task


def _refuse(name: str, _arguments: Json) -> Any:
    raise ToolError(f"{name} runs only inside the agent's program.")
