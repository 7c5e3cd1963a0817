"""Takes one logged step. No tool runs."""

from harness_search.agents.client_step import logged_step
from harness_search.common.data import Json
from harness_search.harness.searched_for import SearchedFor
from harness_search.harness.step.harnessed_model import HarnessedModel
from harness_search.harness.step.messages import read_call, text_of
from harness_search.harness.trajectory import Trajectory
from harness_search.task.inputs.logged_tools import logged_tools
from harness_search.task.score import Call
from harness_search.task.session import Session


def run(model: HarnessedModel, session: Session) -> Trajectory:
    task, case = session.task, session.case
    logged = logged_tools(task.tools)
    assert logged is not None
    messages = _instructed(list(case.messages), logged.system_prompt, task.instructions)
    if not task.keeps_prompt:
        model.searched_for = SearchedFor(
            system_prompts=(task.instructions,), tools=tuple(task.specs)
        )
    step = logged_step(model, messages, logged.offered(case))
    calls = map(read_call, step.message.get("tool_calls") or ())
    session.calls.extend(Call(call.name, call.arguments) for call in calls)
    return model.stop(step)


def _instructed(messages: list[Json], commonest: str, instructions: str) -> list[Json]:
    """Other instructions replace the logs' commonest prompt, and go before any other."""
    if instructions == commonest:
        return messages
    own = "\n\n".join(text_of(message) for message in messages if message["role"] == "system")
    if commonest and commonest in own:
        prompt = own.replace(commonest, instructions)
    else:
        prompt = f"{instructions}\n\n{own}".strip()
    return [{"role": "system", "content": prompt}, *(m for m in messages if m["role"] != "system")]
