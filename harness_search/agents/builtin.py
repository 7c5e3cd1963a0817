"""The default agent: a plain loop over steps."""

from harness_search.agents.conversation import first_messages, hold_conversation
from harness_search.harness.step.agent_tools import ToolCall, ToolResult
from harness_search.harness.step.harnessed_model import HarnessedModel
from harness_search.harness.step.messages import read_call, result_message
from harness_search.harness.trajectory import Trajectory
from harness_search.task.session import Session


def run(model: HarnessedModel, session: Session) -> Trajectory:
    messages = first_messages(session)

    def take_turn(said: str | None) -> Trajectory:
        if said is not None:
            messages.append({"role": "user", "content": said})
        while (step := model.step(messages, session.task.specs)).trajectory is None:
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
