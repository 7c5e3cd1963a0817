"""The default agent: a plain loop over steps."""

from collections.abc import Callable, Mapping
from functools import partial

from harness_search.agents.client_step import logged_step
from harness_search.agents.conversation import first_messages, hold_conversation
from harness_search.common.data import Json
from harness_search.harness.searched_for import SearchedFor
from harness_search.harness.step.agent_tools import ToolCall, ToolResult
from harness_search.harness.step.harnessed_model import HarnessedModel, Step
from harness_search.harness.step.messages import read_call, result_message
from harness_search.harness.trajectory import Trajectory
from harness_search.task.inputs.cases import has_logged_prompt
from harness_search.task.session import Session
from harness_search.tools.toolset import ToolSpec


def run(model: HarnessedModel, session: Session) -> Trajectory:
    task, messages = session.task, first_messages(session)
    take_step: Callable[[list[Json], Mapping[str, ToolSpec]], Step] = model.step
    if has_logged_prompt(session.case):
        messages, take_step = list(session.case.messages), partial(logged_step, model)
        if not task.keeps_prompt:
            model.searched_for = SearchedFor(system_prompts=(task.instructions,), tools=None)

    def take_turn(said: str | None) -> Trajectory:
        if said is not None:
            messages.append({"role": "user", "content": said})
        while (step := take_step(messages, task.specs)).trajectory is None:
            messages.append(step.message)
            for call in step.message["tool_calls"]:
                messages.append(result_message(call["id"], run_tool(session, read_call(call))))
        messages.append(step.message)
        return step.trajectory

    return hold_conversation(session, take_turn)


def run_tool(session: Session, call: ToolCall) -> ToolResult:
    made = session.call(call.name, call.arguments)
    if made.error is not None:
        return ToolResult.error(made.error)
    return ToolResult(made.text, is_json=not isinstance(made.result, str))
