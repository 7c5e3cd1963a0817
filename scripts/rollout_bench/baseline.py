"""CPU per rollout of the stock OpenHands SDK, with its defaults, in a warm process.

Usage: python baseline.py URL STEPS REPEAT RESULT_FILE

The work is that of `task.py`: three tools, STEPS model calls and a 1 kB result for each.
"""

import json
import os
import resource
import sys
import tempfile
from pathlib import Path

os.environ.update(
    LITELLM_LOCAL_MODEL_COST_MAP="True", LITELLM_MODE="PRODUCTION", OPENHANDS_SUPPRESS_BANNER="1"
)

from openhands.sdk import (
    LLM,
    Action,
    Agent,
    Conversation,
    Observation,
    Tool,
    ToolDefinition,
    register_tool,
)
from openhands.sdk.tool import ToolExecutor


class LookupAction(Action):
    key: str


class LookupObservation(Observation):
    pass


class LookupExecutor(ToolExecutor):
    def __call__(self, action, conversation=None):
        return LookupObservation.from_text(action.key + " lorem ipsum" * 83)


class LookupTool(ToolDefinition[LookupAction, LookupObservation]):
    @classmethod
    def create(cls, conv_state=None):
        return [cls(description="lookup", action_type=LookupAction, executor=LookupExecutor())]


def cpu_seconds():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def rollout_seconds(url, steps):
    start = cpu_seconds()
    with tempfile.TemporaryDirectory() as workspace:
        llm = LLM(model=f"openai/steps-{steps}", base_url=url, api_key="unused")
        chat = Conversation(Agent(llm=llm, tools=[Tool(name="lookup")]), workspace=workspace)
        try:
            chat.send_message("go")
            chat.run()
            assert chat.state.execution_status.value == "finished"
        finally:
            chat.close()
    return cpu_seconds() - start


def main(url, steps, repeat, result_file):
    register_tool("lookup", LookupTool)
    rollout_seconds(url, 3)  # warms the process
    seconds = [rollout_seconds(url, steps) for _ in range(int(repeat))]
    Path(result_file).write_text(json.dumps(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
