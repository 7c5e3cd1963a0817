"""The default agent: a plain loop over steps."""

from harness_search.common.data import Json
from harness_search.harness.step.agent_tools import ToolCall, ToolResult
from harness_search.harness.step.harnessed_model import HarnessedModel
from harness_search.harness.step.messages import read_call, result_message
from harness_search.harness.trajectory import Trajectory
from harness_search.task.session import Session


def run(model: HarnessedModel, session: Session) -> Trajectory:
    messages: list[Json] = [
        {"role": "system", "content": session.task.instructions},
        {"role": "user", "content": session.case.input},
    ]
    while (step := model.step(messages, session.task.specs)).trajectory is None:
        messages.append(step.message)
        for call in step.message["tool_calls"]:
            messages.append(result_message(call["id"], run_tool(session, read_call(call))))
    return step.trajectory


def run_tool(session: Session, call: ToolCall) -> ToolResult:
    made = session.call(call.name, call.arguments)
    if made.error is not None:
        return ToolResult.error(made.error)
    return ToolResult(made.text, is_json=not isinstance(made.result, str))
